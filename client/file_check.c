/* The functions of millrace.h that look at one file by itself, each through a reader of its own. */
#include "client/job/job_spec.h"
#include "client/reader.h"
#include "client/report.h"

enum {
    THOROUGH_BATCH_RECORDS = 256,
    THOROUGH_PREFETCH_BYTES = 16 << 20,
};

static enum millrace_status options_for(const struct millrace_options *given, const char *path,
                                        struct millrace_options *options,
                                        struct millrace_error *error)
{
    struct error err;
    if (job_spec_copy_options(given, options, &err) != STATUS_OK)
        return report(&err, error);
    options->data = path;
    options->more_data_count = 0;
    options->shuffle = false;
    options->epochs = options->world_size = 1;
    options->start_epoch = options->start_step = options->position_size = options->rank = 0;
    options->patience_ms = 0;
    options->listing = (struct millrace_listing){0};
    return MILLRACE_OK;
}

enum millrace_status millrace_describe_file(const struct millrace_options *options,
                                            const char *path, struct millrace_schema **schema,
                                            struct millrace_error *error)
{
    struct millrace_options single;
    struct millrace_reader *reader = NULL;
    enum millrace_status status = options_for(options, path, &single, error);
    if (status == MILLRACE_OK)
        status = reader_open(&single, READER_SAMPLE | READER_ONE_FILE, &reader, error);
    if (status == MILLRACE_OK)
        status = millrace_describe(reader, schema, error);
    millrace_close(reader);
    return status;
}

enum millrace_status millrace_check_file(const struct millrace_options *options, const char *path,
                                         bool thorough, uint64_t *records,
                                         struct millrace_error *error)
{
    *records = 0;
    struct millrace_options single;
    enum millrace_status status = options_for(options, path, &single, error);
    if (status != MILLRACE_OK)
        return status;
    single.batch_size = thorough ? THOROUGH_BATCH_RECORDS : 1;
    single.prefetch_bytes = thorough ? THOROUGH_PREFETCH_BYTES : 1;
    struct millrace_reader *reader = NULL;
    status = reader_open(&single, READER_ONE_FILE, &reader, error);
    while (status == MILLRACE_OK && (thorough || *records == 0)) {
        const struct millrace_batch *batch;
        status = millrace_next(reader, &batch, error);
        *records += status == MILLRACE_OK ? batch->count : 0;
    }
    millrace_close(reader);
    return status < 0 ? status : MILLRACE_OK;
}
