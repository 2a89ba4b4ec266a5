#include "common/format/hdf5/filters.h"

#include <isa-l/igzip_lib.h>
#include <lzf.h>
#include <string.h>

#include "common/base/minmax.h"
#include "common/format/inflate/inflater.h"
#include "common/format/sniff.h"

enum {
    CHECKSUM_BYTES = 4,
    ZLIB_HEADER_BYTES = 2,
    FLETCHER_MODULUS = 65535,
    FLETCHER_RUN_BYTES = 1 << 20, /* over which 64-bit sums cannot overflow */
};

static uint8_t *begin_output(struct hdf5_unfilter *work, size_t room)
{
    work->spare.size = 0;
    return bytes_extend(&work->spare, room + INFLATE_SLACK_BYTES);
}

static void end_output(struct hdf5_unfilter *work, size_t size)
{
    struct bytes output = work->spare;
    output.size = size;
    work->spare = work->data;
    work->data = output;
}

static uint32_t checksum_at(const uint8_t *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

/* Those named undo return NULL, or else the fault. */

static const char *undo_gzip(struct hdf5_unfilter *work, size_t room)
{
    const struct span in = bytes_span(&work->data);
    if (in.size < ZLIB_HEADER_BYTES + CHECKSUM_BYTES ||
        sniff_compression((struct span){in.data, ZLIB_HEADER_BYTES}) != COMPRESSION_ZLIB)
        return "it does not begin as gzip's data does";
    if (!work->inflater)
        work->inflater = inflater_create(cpu_level());
    uint8_t *out = begin_output(work, room);
    struct inflate_block block = {0};
    struct inflate_buffers buffers = {.input = in,
                                      .input_bit = (size_t)ZLIB_HEADER_BYTES * 8,
                                      .history = out,
                                      .out = out,
                                      .goal = out + room};
    if (inflater_run(work->inflater, &block, &buffers) != INFLATE_DONE)
        return "it does not inflate";
    size_t size = (size_t)(buffers.out - out), end = (buffers.input_bit + 7) / 8;
    if (end + CHECKSUM_BYTES > in.size ||
        __builtin_bswap32(checksum_at(in.data + end)) != isal_adler32(1, out, size))
        return "gzip's checksum does not match";
    end_output(work, size);
    return NULL;
}

size_t hdf5_lzf_decode(struct span data, uint8_t *out, size_t room)
{
    if (data.size == 0 || data.size > UINT32_MAX) /* liblzf always reads a first byte */
        return 0;
    return lzf_decompress(data.data, (unsigned)data.size, out, (unsigned)min_u64(room, UINT32_MAX));
}

static const char *undo_lzf(struct hdf5_unfilter *work, size_t room)
{
    size_t size = hdf5_lzf_decode(bytes_span(&work->data), begin_output(work, room), room);
    end_output(work, size);
    return size ? NULL : "it is not valid LZF data";
}

/* Inlined for each size, so that it is unrolled. */
static inline void interleave(uint8_t *restrict out, const uint8_t *restrict in, size_t count,
                              size_t size)
{
    for (size_t i = 0; i < count; i++)
#pragma GCC unroll 8
        for (size_t byte = 0; byte < size; byte++)
            out[i * size + byte] = in[byte * count + i];
}

static void undo_shuffle(struct hdf5_unfilter *work, size_t value_bytes)
{
    const struct span in = bytes_span(&work->data);
    size_t count = in.size / value_bytes, whole = count * value_bytes;
    if (value_bytes == 1)
        return;
    uint8_t *out = begin_output(work, in.size);
    if (value_bytes == 2)
        interleave(out, in.data, count, 2);
    else if (value_bytes == 4)
        interleave(out, in.data, count, 4);
    else
        interleave(out, in.data, count, 8);
    memcpy(out + whole, in.data + whole, in.size - whole);
    end_output(work, in.size);
}

/* Two sums over big-endian words, of which the last may lack its low byte. */
static const char *undo_fletcher32(struct hdf5_unfilter *work)
{
    if (work->data.size < CHECKSUM_BYTES)
        return "it is too short for its checksum";
    const uint8_t *in = work->data.data;
    size_t size = work->data.size -= CHECKSUM_BYTES;
    uint64_t low = 0, high = 0;
    for (size_t at = 0; at < size; low %= FLETCHER_MODULUS, high %= FLETCHER_MODULUS) {
        for (size_t end = min_u64(size, at + FLETCHER_RUN_BYTES); at < end; at += 2) {
            low += (uint64_t)in[at] << 8 | (at + 1 < size ? in[at + 1] : 0);
            high += low;
        }
    }
    uint32_t stored = checksum_at(in + size);
    return (stored & 0xffff) % FLETCHER_MODULUS == low && (stored >> 16) % FLETCHER_MODULUS == high
               ? NULL
               : "its Fletcher-32 checksum does not match";
}

static const char *undo(struct hdf5_unfilter *work, uint32_t filter, size_t value_bytes,
                        size_t room)
{
    switch (filter) {
    case HDF5_GZIP:
        return undo_gzip(work, room);
    case HDF5_LZF:
        return undo_lzf(work, room);
    case HDF5_SHUFFLE:
        undo_shuffle(work, value_bytes);
        return NULL;
    case HDF5_FLETCHER32:
        return undo_fletcher32(work);
    default:
        return "its filter is unknown";
    }
}

bool hdf5_unfilter_knows(uint32_t filter)
{
    return filter == HDF5_GZIP || filter == HDF5_LZF || filter == HDF5_SHUFFLE ||
           filter == HDF5_FLETCHER32;
}

enum status hdf5_unfilter_run(struct hdf5_unfilter *work, const struct hdf5_dataset *dataset,
                              uint32_t skipped, struct error *err)
{
    /* A filter that was applied before another may have made the chunk a little larger. */
    size_t size = hdf5_chunk_bytes(dataset), room = size + size / 16 + 1024;
    const char *fault = NULL;
    for (uint32_t i = dataset->filter_count; i-- > 0 && !fault;)
        if (!(skipped >> i & 1))
            fault = undo(work, dataset->filters[i], dataset->type.size, room);
    if (!fault && work->data.size != size)
        fault = "it has the wrong size";
    return fault ? error_set(err, STATUS_BAD_DATA, "%s", fault) : STATUS_OK;
}

void hdf5_unfilter_free(struct hdf5_unfilter *work)
{
    bytes_free(&work->data);
    bytes_free(&work->spare);
    inflater_destroy(work->inflater);
    work->inflater = NULL;
}
