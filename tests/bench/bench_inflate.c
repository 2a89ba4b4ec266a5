/* Records per CPU-second of each inflater alone, as JSON. All check the gzip CRC. The libraries get
 * the files in memory, and ours reads them. */
#include <isa-l/igzip_lib.h>
#include <jansson.h>
#include <libdeflate.h>
#include <math.h>
#include <string.h>
#include <time.h>
#include <zlib.h>

#include "common/base/alloc.h"
#include "common/base/flags.h"
#include "common/base/log.h"
#include "common/base/minmax.h"
#include "common/format/data_set.h"
#include "common/format/record_reader.h"
#include "common/format/stream.h"
#include "common/format/tfrecord/record_frame.h"
#include "common/storage/data_argument.h"
#include "common/storage/manifest.h"

enum {
    PIECE_BYTES = 120 << 10,
};

static const struct format_options tfrecords = {.format = &tfrecord_format};

struct input {
    struct file *file;
    struct bytes packed;
    uint64_t records, inflated_bytes;
};

struct bench {
    struct bytes scratch; /* holds the largest file, inflated */
};

static struct error err;

static void check(enum status st)
{
    if (st != STATUS_OK) {
        log_error("%s", err.message);
        exit(EXIT_FAILURE);
    }
}

static void run_zlib(const struct bench *bench, const struct input *input)
{
    z_stream stream = {.next_in = input->packed.data, .avail_in = (uInt)input->packed.size};
    int result = inflateInit2(&stream, MAX_WBITS + 16);
    while (result == Z_OK) {
        stream.next_out = bench->scratch.data;
        stream.avail_out = PIECE_BYTES;
        result = inflate(&stream, Z_NO_FLUSH);
    }
    ASSERT(result == Z_STREAM_END && stream.total_out == input->inflated_bytes);
    inflateEnd(&stream);
}

static void run_isal(const struct bench *bench, const struct input *input)
{
    static struct inflate_state state;
    isal_inflate_init(&state);
    state.crc_flag = ISAL_GZIP;
    state.next_in = input->packed.data;
    state.avail_in = (uint32_t)input->packed.size;
    while (state.block_state != ISAL_BLOCK_FINISH) {
        state.next_out = bench->scratch.data;
        state.avail_out = PIECE_BYTES;
        ASSERT(isal_inflate(&state) == ISAL_DECOMP_OK);
    }
    ASSERT(state.total_out == input->inflated_bytes);
}

static void run_libdeflate(const struct bench *bench, const struct input *input)
{
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    ASSERT(libdeflate_gzip_decompress(state, input->packed.data, input->packed.size,
                                      bench->scratch.data, input->inflated_bytes,
                                      NULL) == LIBDEFLATE_SUCCESS);
    libdeflate_free_decompressor(state);
}

static void run_stream(const struct bench *bench, const struct input *input)
{
    (void)bench;
    struct stream *stream;
    check(stream_open(input->file, NULL, &stream, &err));
    uint64_t total = 0;
    for (struct span next = {.size = 1}; next.size > 0; total += next.size) {
        check(stream_peek(stream, 1, &next, &err));
        stream_skip(stream, next.size);
    }
    ASSERT(total == input->inflated_bytes);
    stream_close(stream);
}

static const struct {
    const char *name;
    void (*run)(const struct bench *, const struct input *);
} contenders[] = {
    {"zlib", run_zlib},
    {"isal", run_isal},
    {"libdeflate", run_libdeflate},
    {"millrace_inflate", run_stream},
};

static struct input load(const char *path)
{
    struct input input = {0};
    struct record_reader *reader;
    check(file_open(path, NULL, &input.file, &err));
    size_t size = file_info(input.file).size;
    check(file_read_at(input.file, 0, bytes_extend(&input.packed, size), size, &size, &err));
    check(record_reader_open(input.file, &tfrecords, NULL, UINT32_MAX, &reader, &err));
    if (record_reader_compression(reader) != COMPRESSION_GZIP)
        check(error_set(&err, STATUS_INVALID, "%s: not a GZIP file", path));
    for (;; input.records++) {
        struct record record;
        bool end;
        check(record_reader_next(reader, &record, &end, &err));
        if (end)
            break;
        input.inflated_bytes += RECORD_HEADER_BYTES + record.payload.size + RECORD_FOOTER_BYTES;
    }
    record_reader_close(reader);
    return input;
}

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* The contenders take turns, so that a busy spell hits them alike. Adds each one's best time. */
static uint64_t measure_file(struct bench *bench, const char *path, int64_t rounds, double *seconds)
{
    struct input input = load(path);
    bench->scratch.size = 0;
    bytes_extend(&bench->scratch, max_u64(input.inflated_bytes, PIECE_BYTES));
    double best[COUNT_OF(contenders)];
    for (size_t i = 0; i < COUNT_OF(contenders); i++)
        best[i] = INFINITY;
    for (int64_t round = 0; round < rounds; round++) {
        for (size_t i = 0; i < COUNT_OF(contenders); i++) {
            double start = cpu_seconds();
            contenders[i].run(bench, &input);
            best[i] = fmin(best[i], cpu_seconds() - start);
        }
    }
    for (size_t i = 0; i < COUNT_OF(contenders); i++)
        seconds[i] += best[i];
    bytes_free(&input.packed);
    file_close(input.file);
    return input.records;
}

static void measure(const struct string_list *data, int64_t rounds)
{
    struct string_list patterns = {0};
    struct manifest manifest;
    for (size_t i = 0; i < data->count; i++)
        check(data_argument_patterns(data->items[i], &patterns, &err));
    check(data_set_list(&patterns, NULL, &manifest, &err));
    struct bench bench = {0};
    double seconds[COUNT_OF(contenders)] = {0};
    uint64_t records = 0;
    for (size_t i = 0; i < manifest.count; i++)
        records += measure_file(&bench, manifest.files[i].path, rounds, seconds);

    json_t *rates = json_object();
    for (size_t i = 0; i < COUNT_OF(contenders); i++)
        json_object_set_new(rates, contenders[i].name,
                            json_integer((json_int_t)((double)records / seconds[i])));
    json_t *report =
        json_pack("{sIso}", "records", (json_int_t)records, "records_per_cpu_second", rates);
    json_dumpf(report, stdout, 0);
    putchar('\n');
    json_decref(report);
    bytes_free(&bench.scratch);
    manifest_free(&manifest);
    string_list_free(&patterns);
}

int main(int argc, char **argv)
{
    log_init("bench_inflate", false);
    struct string_list data = {0};
    int64_t rounds = 5;
    struct flags *flags = flags_create("bench_inflate", "DATA...",
                                       "Times inflaters on one-member GZIP files of TFRecords.");
    flags_operands(flags, "DATA", &data, 1, SIZE_MAX);
    flags_int(flags, "rounds", &rounds, 1, 1000, "runs on each file, of which the best counts");
    int exit_code = EXIT_SUCCESS;
    if (flags_parse(flags, argc, argv, &exit_code))
        measure(&data, rounds);
    string_list_free(&data);
    flags_destroy(flags);
    return exit_code;
}
