#include "tools/hdf5/plugins.h"

#include <blosc.h>
#include <hdf5.h>
#include <lz4.h>
#include <string.h>
#include <zstd.h>

#include "common/base/minmax.h"
#include "common/format/hdf5/filters.h"
#include "common/format/image/fields.h"

enum {
    LZ4_HEADER_BYTES = 12, /* the size of the chunk, and of a block */
    LZF_RATIO_MAX = 88,    /* three bytes stand for up to 264 */
};

/* Gives the size, or 0 if the data is damaged. */
typedef size_t decoder(struct span data, uint8_t *out, size_t room);

/* Replaces the buffer, as a filter must. */
static size_t run(decoder *decode, uint64_t room, size_t size, size_t *capacity, void **buffer)
{
    uint8_t *out = room > 0 && room <= INT32_MAX ? H5allocate_memory(room, false) : NULL;
    size_t decoded = out ? decode((struct span){*buffer, size}, out, room) : 0;
    H5free_memory(decoded ? *buffer : out);
    if (decoded) {
        *buffer = out;
        *capacity = room;
    }
    return decoded;
}

static size_t decode_zstd(struct span data, uint8_t *out, size_t room)
{
    size_t size = ZSTD_decompress(out, room, data.data, data.size);
    return ZSTD_isError(size) ? 0 : size;
}

static size_t decode_blosc(struct span data, uint8_t *out, size_t room)
{
    return (size_t)max_i64(0, blosc_decompress_ctx(data.data, out, room, 1));
}

/* Each block has its stored size before it. One that did not shrink is stored as it is. */
static size_t decode_lz4(struct span data, uint8_t *out, size_t room)
{
    size_t block = big_32(data.data + sizeof(uint64_t)), at = LZ4_HEADER_BYTES;
    for (size_t done = 0; done < room; done += block) {
        block = min_u64(block, room - done);
        if (block == 0 || data.size - at < sizeof(uint32_t))
            return 0;
        size_t stored = big_32(data.data + at);
        at += sizeof(uint32_t);
        if (stored > data.size - at)
            return 0;
        if (stored == block)
            memcpy(out + done, data.data + at, block);
        else if (LZ4_decompress_safe((const char *)data.data + at, (char *)out + done, (int)stored,
                                     (int)block) != (int)block)
            return 0;
        at += stored;
    }
    return room;
}

static size_t filter_zstd(unsigned flags, size_t count, const unsigned values[], size_t size,
                          size_t *capacity, void **buffer)
{
    (void)flags, (void)count, (void)values;
    return run(decode_zstd, ZSTD_getFrameContentSize(*buffer, size), size, capacity, buffer);
}

static size_t filter_blosc(unsigned flags, size_t count, const unsigned values[], size_t size,
                           size_t *capacity, void **buffer)
{
    (void)flags, (void)count, (void)values;
    size_t room;
    return blosc_cbuffer_validate(*buffer, size, &room) == 0
               ? run(decode_blosc, room, size, capacity, buffer)
               : 0;
}

static size_t filter_lz4(unsigned flags, size_t count, const unsigned values[], size_t size,
                         size_t *capacity, void **buffer)
{
    (void)flags, (void)count, (void)values;
    const uint8_t *header = *buffer;
    if (size < LZ4_HEADER_BYTES || big_32(header) != 0)
        return 0;
    return run(decode_lz4, big_32(header + sizeof(uint32_t)), size, capacity, buffer);
}

/* h5py does not always note the size of a chunk. Room that is not written to costs nothing. */
static size_t filter_lzf(unsigned flags, size_t count, const unsigned values[], size_t size,
                         size_t *capacity, void **buffer)
{
    (void)flags, (void)count, (void)values;
    return run(hdf5_lzf_decode, min_u64(size * LZF_RATIO_MAX, INT32_MAX), size, capacity, buffer);
}

void plugins_register(void)
{
    static const struct {
        enum hdf5_filter id;
        H5Z_func_t function;
    } filters[] = {{HDF5_ZSTD, filter_zstd},
                   {HDF5_BLOSC, filter_blosc},
                   {HDF5_LZ4, filter_lz4},
                   {HDF5_LZF, filter_lzf}};
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        H5Zregister(&(H5Z_class2_t){.version = H5Z_CLASS_T_VERS,
                                    .id = (H5Z_filter_t)filters[i].id,
                                    .decoder_present = true,
                                    .name = hdf5_filter_name(filters[i].id),
                                    .filter = filters[i].function});
}
