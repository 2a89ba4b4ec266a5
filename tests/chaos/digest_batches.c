/* Reads as one rank of a trainer would, and prints a line for each batch: a hash of all that the
 * batch holds, and the milliseconds for which the rank waited for it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "client/image_flags.h"
#include "common/base/clock.h"
#include "common/base/log.h"

static uint64_t hash_batch(const struct millrace_batch *batch, uint32_t pixels)
{
    const uint64_t place[] = {batch->epoch, batch->step, batch->first, batch->global_count};
    uint64_t hash = XXH3_64bits(place, sizeof place);
    hash = XXH3_64bits_withSeed(batch->arrays[IMAGE_FIELD]->data,
                                sizeof(float) * pixels * batch->count, hash);
    return XXH3_64bits_withSeed(batch->arrays[LABEL_FIELD]->data, sizeof(int32_t) * batch->count,
                                hash);
}

static int print_digests(const struct millrace_options *options, int64_t steps, int64_t step_ms)
{
    struct millrace_reader *reader = NULL;
    struct millrace_error error;
    enum millrace_status status = millrace_open(options, &reader, &error);
    for (int64_t since_ms = clock_now_ms(); status >= MILLRACE_OK && steps > 0;) {
        const struct millrace_batch *batch;
        status = millrace_next(reader, &batch, &error);
        if (status != MILLRACE_OK)
            continue;
        printf("%016" PRIx64 " %" PRId64 "\n",
               hash_batch(batch, options->fields[IMAGE_FIELD].elements), clock_now_ms() - since_ms);
        fflush(stdout);
        usleep((useconds_t)step_ms * 1000);
        since_ms = clock_now_ms();
        steps--;
    }
    millrace_close(reader);
    if (status < MILLRACE_OK)
        log_error("%s", error.message);
    return status < MILLRACE_OK ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct millrace_options options = MILLRACE_OPTIONS_INIT;
    struct image_flags image;
    struct error err;
    int64_t rank = 0, world_size = 1, steps = INT64_MAX, step_ms = 0;
    struct flags *flags = flags_create("digest_batches", "--service HOST:PORT --images_labels DATA",
                                       "Prints a hash of each batch, epoch after epoch.");
    flags_string(flags, "service", "HOST:PORT", &options.service, "the dispatcher");
    flags_require(flags);
    flags_int(flags, "rank", &rank, 0, UINT16_MAX, "this one's");
    flags_int(flags, "world_size", &world_size, 1, UINT16_MAX, "how many share each step");
    flags_int(flags, "steps", &steps, 1, INT64_MAX, "stop after so many");
    flags_int(flags, "step_ms", &step_ms, 0, 1000, "how long a step's training takes");
    image_flags_declare(&image, flags);
    int exit_code;
    if (flags_parse(flags, argc, argv, &exit_code)) {
        options.rank = (uint32_t)rank;
        options.world_size = (uint32_t)world_size;
        options.epochs = 0;
        exit_code = image_flags_apply(&image, &options, &err) == STATUS_OK
                        ? print_digests(&options, steps, step_ms)
                        : flags_usage_error(flags, "%s", err.message);
    }
    image_flags_free(&image);
    flags_destroy(flags);
    return exit_code;
}
