/* millrace read: pulls batches as a trainer would. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "client/image_flags.h"
#include "common/base/clock.h"
#include "common/base/heap.h"
#include "common/base/log.h"
#include "common/format/feature_text.h"
#include "tools/commands.h"

enum {
    WORLD_SIZE_MAX = 1 << 20
};

struct read_settings {
    const char *service, *print, *run;
    struct image_flags image;
    int64_t epochs, rank, world_size, start_step, steps;
    bool json, keep_uint8;
};

struct totals {
    uint64_t records, steps;
    double first_batch_seconds, seconds;
};

static struct flags *declare_flags(struct read_settings *settings)
{
    struct flags *flags = flags_create(
        "millrace read", "--service HOST:PORT --images_labels DATA [FLAGS]",
        "Pulls batches from a tier as a trainer would, float32 images included, to measure the\n"
        "tier or to see which records each step gets.");
    *settings = (struct read_settings){.epochs = 1, .world_size = 1};
    flags_string(flags, "service", "HOST:PORT", &settings->service, "the dispatcher");
    flags_require(flags);
    image_flags_declare(&settings->image, flags);
    flags_section(flags, "Which steps");
    flags_int(flags, "epochs", &settings->epochs, 1, INT64_MAX,
              "epochs in all, those before --start_step included");
    flags_int(flags, "rank", &settings->rank, 0, WORLD_SIZE_MAX - 1,
              "this reader's place among them");
    flags_int(flags, "world_size", &settings->world_size, 1, WORLD_SIZE_MAX,
              "how many readers share each step");
    flags_string(flags, "run", "NAME", &settings->run,
                 "readers of one name must agree on their files and settings (default: those of "
                 "one launch)");
    flags_int(flags, "start_step", &settings->start_step, 0, INT64_MAX,
              "the first step to read; steps count on across epochs");
    flags_int(flags, "steps", &settings->steps, 1, INT64_MAX, "stop after this many steps");
    flags_section(flags, "Output");
    flags_string(flags, "print", "FEATURE", &settings->print,
                 "read just this feature, of any kind, and write its values, a line for each step");
    flags_warn_if_replaced(flags);
    flags_bool(flags, "keep_uint8", &settings->keep_uint8,
               "leave images that arrive as uint8 so, instead of making float32 of them");
    flags_bool(flags, "json", &settings->json, "end with the totals as a line of JSON");
    return flags;
}

static enum status print_step(const struct millrace_batch *batch, struct bytes *line,
                              struct error *err)
{
    const struct millrace_array *array = batch->arrays[0];
    line->size = 0;
    for (uint32_t i = 0; i < batch->count; i++) {
        struct span feature = {(const uint8_t *)array->data + array->offsets[i],
                               array->offsets[i + 1] - array->offsets[i]};
        if (feature_text_append(feature, line, err) != STATUS_OK)
            return error_wrap(err, "step %" PRIu64, batch->step);
    }
    bytes_append(line, "\n", 1);
    if (fwrite(line->data, 1, line->size, stdout) != line->size)
        return error_from_errno(err, errno, "write to standard output");
    return STATUS_OK;
}

static bool wants_more(const struct read_settings *settings, const struct totals *totals)
{
    return settings->steps == 0 || totals->steps < (uint64_t)settings->steps;
}

/* STATUS_INVALID means that the options were refused. */
static enum status read_steps(const struct read_settings *settings,
                              const struct millrace_options *options, struct totals *totals,
                              struct error *err)
{
    double began = clock_now_seconds();
    struct image_start job = {0};
    struct millrace_error error;
    enum millrace_status status = image_job_start(&settings->image.job, options, &job, &error);
    struct bytes line = {0};
    enum status st = STATUS_OK;
    while (status == MILLRACE_OK || status == MILLRACE_END_OF_EPOCH) {
        if (status == MILLRACE_OK) {
            if (totals->steps++ == 0)
                totals->first_batch_seconds = clock_now_seconds() - began;
            totals->records += job.batch->count;
            st = settings->print ? print_step(job.batch, &line, err) : STATUS_OK;
        }
        if (st != STATUS_OK || !wants_more(settings, totals))
            break;
        status = millrace_next(job.reader, &job.batch, &error);
    }
    if (status < 0)
        st = error_set(err, status == MILLRACE_INVALID && !job.reader ? STATUS_INVALID : STATUS_IO,
                       "%s", error.message);
    totals->seconds = clock_now_seconds() - began;
    bytes_free(&line);
    if (job.reader)
        millrace_close(job.reader);
    return st;
}

static void print_totals(const struct read_settings *settings, const struct totals *totals)
{
    if (settings->json)
        printf("{\"steps\": %" PRIu64 ", \"first_batch_seconds\": %.6f, \"cpu_seconds\": %.6f, "
               "\"records\": %" PRIu64 ", \"seconds\": %.6f}\n",
               totals->steps, totals->first_batch_seconds, (double)clock() / CLOCKS_PER_SEC,
               totals->records, totals->seconds);
    else if (!settings->print)
        printf("%" PRIu64 " records in %" PRIu64 " step%s, %.2f s: %.0f records/s\n",
               totals->records, totals->steps, totals->steps == 1 ? "" : "s", totals->seconds,
               (double)totals->records / totals->seconds);
}

static int run(struct read_settings *settings, const struct flags *flags)
{
    struct millrace_options options = MILLRACE_OPTIONS_INIT;
    struct error err;
    if (image_flags_apply(&settings->image, &options, &err) != STATUS_OK)
        return flags_usage_error(flags, "%s", err.message);
    const struct millrace_field printed = {.feature = settings->print, .source = MILLRACE_ENCODED};
    settings->image.job.fields[IMAGE_FIELD].keep_uint8 = settings->keep_uint8;
    if (settings->print) {
        settings->image.job.may_be_encoded = false;
        options.fields = &printed;
        options.field_count = 1;
    }
    options.service = settings->service;
    options.epochs = (uint64_t)settings->epochs;
    options.rank = (uint32_t)settings->rank;
    options.world_size = (uint32_t)settings->world_size;
    options.run = settings->run;
    options.start_step = (uint64_t)settings->start_step;

    struct totals totals = {0};
    enum status st = read_steps(settings, &options, &totals, &err);
    if (st == STATUS_INVALID && totals.steps == 0)
        return flags_usage_error(flags, "%s", err.message);
    if (st != STATUS_OK) {
        log_error("%s", err.message);
        return EXIT_FAILURE;
    }
    bool read_all = !settings->start_step && !settings->steps && settings->world_size == 1;
    if (read_all && totals.records == 0) {
        log_error("nothing was read: --skip_corrupt left out every record");
        return EXIT_FAILURE;
    }
    if (totals.steps == 0)
        log_warning("nothing was read: --start_step is past the last step of the last epoch");
    print_totals(settings, &totals);
    return EXIT_SUCCESS;
}

int command_read(int argc, char **argv)
{
    heap_keep_large_buffers();
    heap_use_huge_pages();
    struct read_settings settings;
    struct flags *flags = declare_flags(&settings);
    int exit_code;
    if (flags_parse(flags, argc, argv, &exit_code))
        exit_code = run(&settings, flags);
    image_flags_free(&settings.image);
    flags_destroy(flags);
    return exit_code;
}
