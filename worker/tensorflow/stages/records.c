/* The stage that reads TFRecord files, through the engine and its cache. A file that the cache
 * would not keep is streamed instead, which saves copying each record into a block and out again.
 */
#include "common/base/clock.h"
#include "common/base/unique.h"
#include "common/format/record_frame.h"
#include "common/format/record_reader.h"
#include "common/format/sample_proof.h"
#include "common/storage/digest.h"
#include "common/storage/remote/remote.h"
#include "worker/engine/ops/read_file.h"
#include "worker/tensorflow/stages/kinds.h"

enum {
    RUN_RECORDS = BLOCK_ROWS_MAX,
    DIGESTED_BYTES_MAX = 256 << 20, /* of a plain file, before its first record */
    STREAMED_FILES_MAX = 64,        /* in a pipeline; each holds a descriptor */
};

static const struct field whole = {.feature = "", .source = FIELD_RECORD};
/* Every flaw is tolerated here, so that the records before it are given first. */
static const struct program whole_records = {
    .fields = &whole, .field_count = 1, .skip_corrupt = UINT32_MAX};

struct records {
    struct stage stage;
    size_t next_file;
    struct manifest_file file; /* no path between files */
    uint64_t pass, next_record;
    int64_t opened_ms;
    struct read_result run;
    size_t taken; /* of the run */

    struct file *streamed;
    struct record_reader *reader;
    uint64_t uncounted_bytes;
};

static void forget_run(struct records *records)
{
    read_result_free(&records->run);
    records->run = (struct read_result){0};
    records->taken = 0;
}

static void count_streamed(struct records *records)
{
    engine_count_inflated(records->stage.pipeline->engine, records->uncounted_bytes);
    records->uncounted_bytes = 0;
}

static void close_file(struct records *records)
{
    count_streamed(records);
    records->stage.pipeline->streamed_files -= records->streamed != NULL;
    record_reader_close(records->reader);
    file_close(records->streamed);
    records->reader = NULL;
    records->streamed = NULL;
    forget_run(records);
    records->file.path = NULL;
}

/* The engine opens the file again for each run, and by this knows it after a touch. */
static enum status note_digest(struct file *file, struct file_info *info, struct error *err)
{
    if (file_is_remote(file))
        return STATUS_OK;
    info->digest_depth =
        info->size > DIGESTED_BYTES_MAX || sample_is_proof(file) ? DIGEST_SAMPLE : DIGEST_WHOLE;
    return digest_take_once(file, digest_scope_of(info->digest_depth), &info->digest, err);
}

static enum status open_next_file(struct records *records, struct error *err)
{
    struct pipeline *pipeline = records->stage.pipeline;
    const char *path;
    struct file *file;
    if (stage_file_name(&records->stage, records->next_file++, &path, err) != STATUS_OK ||
        file_access_open(pipeline->run.files, path, &file, err) != STATUS_OK)
        return error_status(err);
    records->file = (struct manifest_file){(char *)path, file_info(file)};
    records->pass = unique_id();
    records->opened_ms = clock_now_ms();
    records->next_record = 0;
    if (pipeline->streamed_files == STREAMED_FILES_MAX ||
        engine_may_cache(pipeline->engine, &records->file, &whole_records, pipeline->job)) {
        enum status st = note_digest(file, &records->file.info, err);
        file_close(file);
        return st;
    }
    records->streamed = file;
    pipeline->streamed_files++;
    return record_reader_open(file, NULL, engine_record_bytes_max(pipeline->engine),
                              &records->reader, err);
}

static enum status read_run(struct records *records, struct error *err)
{
    const struct pipeline *pipeline = records->stage.pipeline;
    uint64_t wanted[RUN_RECORDS];
    for (size_t i = 0; i < RUN_RECORDS; i++)
        wanted[i] = records->next_record + i;
    const struct read_request request = {.pass = {pipeline->job, records->pass},
                                         .file = records->file,
                                         .program = whole_records,
                                         .records = wanted,
                                         .record_count =
                                             RUN_RECORDS - records->next_record % RUN_RECORDS,
                                         .may_end = true,
                                         .for_pipeline = true,
                                         .reader_started_ms = records->opened_ms,
                                         .keep_from = UINT64_MAX,
                                         .lanes = 1};
    forget_run(records);
    if (run_context_check(&pipeline->run, err) != STATUS_OK)
        return error_status(err);
    struct retry retry = {0};
    enum status st;
    do
        st = engine_read(pipeline->engine, &request, &records->run, err);
    while (!remote_is_url(records->file.path) && file_retry_again(&retry, st, err));
    if (st == STATUS_UNAVAILABLE && remote_is_url(records->file.path))
        return STATUS_OK; /* the store is still being tried, and no other worker can take over */
    return st;
}

static enum status give(struct records *records, struct span payload, struct element **out,
                        struct error *err)
{
    struct tensor tensor;
    if (tensor_create_strings(&(struct tensor_shape){0}, &payload, &tensor, err) != STATUS_OK)
        return error_status(err);
    *out = element_create(1);
    (*out)->parts[0] = tensor;
    (*out)->file = records->file.path;
    (*out)->record = records->next_record++;
    return STATUS_OK;
}

static enum status take_record(struct records *records, struct element **out, struct error *err)
{
    const struct read_result *run = &records->run;
    if (run->flaws.count > 0 && run->flaws.items[0].row == records->taken)
        return error_set(err, STATUS_BAD_DATA, "%s", run->flaws.items[0].cause);
    return give(records, column_row(run->columns, records->taken++), out, err);
}

static enum status stream_record(struct records *records, struct element **out, struct error *err)
{
    struct record record;
    bool ended;
    if (record_reader_next(records->reader, &record, &ended, err) != STATUS_OK)
        return error_status(err);
    if (ended) {
        close_file(records);
        return STATUS_OK;
    }
    records->uncounted_bytes += RECORD_HEADER_BYTES + record.payload.size + RECORD_FOOTER_BYTES;
    if (records->next_record % RUN_RECORDS == 0)
        count_streamed(records);
    return give(records, record.payload, out, err);
}

/* As in TensorFlow, an error ends its file. */
static enum status next_record(struct stage *stage, struct element **out, struct error *err)
{
    struct records *records = (struct records *)stage;
    const struct read_result *run = &records->run;
    enum status st = STATUS_OK;
    while (st == STATUS_OK && !*out) {
        if (records->reader)
            st = stream_record(records, out, err);
        else if (records->taken < run->rows)
            st = take_record(records, out, err);
        else if (!records->file.path && records->next_file == tensor_count(stage->dataset->tensors))
            break;
        else if (!records->file.path)
            st = open_next_file(records, err);
        else if (!run->length.exact || records->next_record < run->length.records)
            st = read_run(records, err);
        else if (run->breakage)
            st = error_set(err, STATUS_BAD_DATA, "%s", run->breakage);
        else
            close_file(records);
    }
    if (st != STATUS_OK)
        close_file(records);
    return st;
}

static void finish(struct stage *stage)
{
    close_file((struct records *)stage);
}

const struct stage_kind records_stage = {sizeof(struct records), .next = next_record,
                                         .finish = finish};
