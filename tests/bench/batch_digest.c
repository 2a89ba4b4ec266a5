/* Reads an epoch as a trainer would, and prints a digest of its float32 images and their labels
 * that does not depend on their order: the sum of each record's CRC-32. Pixels are first rounded
 * to 16 bits, because TensorFlow may multiply by a reciprocal where we divide. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <zlib.h>

#include "client/image_flags.h"
#include "common/base/alloc.h"
#include "common/base/log.h"

static uint64_t batch_digest(const struct millrace_batch *batch, uint32_t pixels)
{
    const float *images = batch->arrays[IMAGE_FIELD]->data;
    const int32_t *labels = batch->arrays[LABEL_FIELD]->data;
    uint16_t *levels = ALLOC_ARRAY(uint16_t, pixels);
    uint64_t sum = 0;
    for (size_t record = 0; record < batch->count; record++) {
        for (size_t i = 0; i < pixels; i++)
            levels[i] = (uint16_t)lrintf(images[record * pixels + i] * UINT16_MAX);
        uLong crc = crc32_z(0, (const Bytef *)levels, pixels * sizeof *levels);
        sum += crc32_z(crc, (const Bytef *)&labels[record], sizeof *labels);
    }
    free(levels);
    return sum;
}

static int print_digest(const struct millrace_options *options)
{
    struct millrace_reader *reader = NULL;
    struct millrace_error error;
    const struct millrace_batch *batch;
    uint64_t records = 0, digest = 0;
    enum millrace_status status = millrace_open(options, &reader, &error);
    while (status == MILLRACE_OK &&
           (status = millrace_next(reader, &batch, &error)) == MILLRACE_OK) {
        records += batch->count;
        digest += batch_digest(batch, options->fields[IMAGE_FIELD].elements);
    }
    millrace_close(reader);
    if (status != MILLRACE_END_OF_EPOCH) {
        log_error("%s", error.message);
        return EXIT_FAILURE;
    }
    printf("{\"records\": %" PRIu64 ", \"digest\": %" PRIu64 "}\n", records, digest);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct millrace_options options = MILLRACE_OPTIONS_INIT;
    struct image_flags image;
    struct error err;
    struct flags *flags = flags_create("batch_digest", "--service HOST:PORT --images_labels DATA",
                                       "Prints a digest of an epoch's records.");
    flags_string(flags, "service", "HOST:PORT", &options.service, "the dispatcher");
    flags_require(flags);
    image_flags_declare(&image, flags);
    int exit_code;
    if (flags_parse(flags, argc, argv, &exit_code))
        exit_code = image_flags_apply(&image, &options, &err) == STATUS_OK
                        ? print_digest(&options)
                        : flags_usage_error(flags, "%s", err.message);
    image_flags_free(&image);
    flags_destroy(flags);
    return exit_code;
}
