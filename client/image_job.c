#include "client/image_job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/alloc.h"

#define SPACES " \t\r\n"

static bool begins_with(const char *steps, const char *name)
{
    return steps && strncmp(steps + strspn(steps, SPACES), name, strlen(name)) == 0;
}

static bool has_step(const char *steps, const char *name)
{
    while (steps && !begins_with(steps, name)) {
        steps = strchr(steps, '|');
        steps = steps ? steps + 1 : NULL;
    }
    return steps != NULL;
}

bool image_steps_scale(const char *steps)
{
    return has_step(steps, "scale") || has_step(steps, "normalize");
}

bool image_steps_put_channels_first(const char *steps)
{
    return has_step(steps, "channels_first");
}

bool image_steps_decode(const char *steps)
{
    return begins_with(steps, "decode_");
}

/* Joins two runs of steps, either of which may be NULL, into `text`, and finds their result. */
static enum status compose(struct image_job *job, char text[TRANSFORM_TEXT_BYTES_MAX + 1],
                           const char *first, const char *rest, struct transform_input input,
                           struct error *err)
{
    int size = snprintf(text, TRANSFORM_TEXT_BYTES_MAX + 1, "%s%s%s", first ? first : "",
                        first && rest ? " | " : "", rest ? rest : "");
    if (size > TRANSFORM_TEXT_BYTES_MAX)
        return error_set(err, STATUS_INVALID, "a transform has at most %d bytes",
                         TRANSFORM_TEXT_BYTES_MAX);
    struct transform *transform;
    if (transform_parse(text, input, &transform, err) != STATUS_OK)
        return error_status(err);
    struct transform_output output = *transform_output(transform);
    transform_destroy(transform);
    if (output.rank != TRANSFORM_RANK_MAX)
        return error_set(err, STATUS_INVALID, "the result is not an image");
    const uint32_t *size_of = output.shape;
    job->shape = job->channels_first ? (struct image_shape){size_of[1], size_of[2], size_of[0]}
                                     : (struct image_shape){size_of[0], size_of[1], size_of[2]};
    return STATUS_OK;
}

static enum status compose_encoded(struct image_job *job, struct image_shape stored,
                                   const char *steps, struct error *err)
{
    const struct transform_input input = {.is_string = true};
    if (image_steps_decode(steps))
        return compose(job, job->encoded_steps, NULL, steps, input, err);
    job->greys = stored.channels == 1;
    char decode[128];
    snprintf(decode, sizeof decode, "decode_image(channels=%u)", stored.channels);
    if (compose(job, job->encoded_steps, decode, steps, input, err) == STATUS_OK)
        return STATUS_OK;
    snprintf(decode, sizeof decode, "decode_image(channels=%u, height=%u, width=%u)",
             stored.channels, stored.height, stored.width);
    return compose(job, job->encoded_steps, decode, steps, input, err);
}

static enum status compose_pixels(struct image_job *job, struct image_shape stored,
                                  const char *steps, struct error *err)
{
    struct millrace_field *field = &job->fields[IMAGE_FIELD];
    enum dtype dtype = field->source == MILLRACE_RAW_BYTES    ? (enum dtype)field->raw_dtype
                       : field->source == MILLRACE_FLOAT_LIST ? DTYPE_FLOAT32
                                                              : DTYPE_INT64;
    char reshape[128];
    snprintf(reshape, sizeof reshape, "reshape(%u, %u, %u)", stored.height, stored.width,
             stored.channels);
    field->transform = job->pixel_steps;
    return compose(job, job->pixel_steps, begins_with(steps, "reshape") ? NULL : reshape, steps,
                   (struct transform_input){.dtype = dtype, .elements = field->elements}, err);
}

static void read_as_encoded(const struct image_job *job, struct millrace_field *field)
{
    field->source = MILLRACE_STRINGS;
    field->elements = 1;
    field->transform = job->encoded_steps;
}

enum status image_job_transform(struct image_job *job, struct image_shape stored, const char *steps,
                                struct error *err)
{
    if (steps && steps[strspn(steps, SPACES)] == '\0')
        steps = NULL;
    struct millrace_field *field = &job->fields[IMAGE_FIELD];
    job->channels_first = image_steps_put_channels_first(steps);
    job->shape = stored;
    if (field->source == MILLRACE_STRINGS || (job->may_be_encoded && image_steps_decode(steps))) {
        job->may_be_encoded = false;
        read_as_encoded(job, field);
        return compose_encoded(job, stored, steps, err);
    }
    /* Some shapes, such as those of many channels, fit no encoded image. */
    struct error unused;
    job->may_be_encoded &= compose_encoded(job, stored, steps, &unused) == STATUS_OK;
    if (!steps || compose_pixels(job, stored, steps, err) == STATUS_OK)
        return STATUS_OK;
    if (job->may_be_encoded)
        error_append(err, "; if the images are encoded, and larger than --image_shape, give "
                          "--image_type encoded");
    return error_status(err);
}

static void ignore_reader(struct millrace_reader *reader)
{
    (void)reader;
}

enum millrace_status image_job_sample(const struct millrace_options *options,
                                      void (*waiting_on)(struct millrace_reader *),
                                      struct millrace_schema **schema, struct millrace_error *error)
{
    /* Its callers name their features, and leave odd records for the read to report or skip. */
    struct millrace_options brief = *options;
    brief.brief_sample = true;
    struct millrace_reader *reader;
    enum millrace_status status = millrace_open_sample(&brief, &reader, error);
    if (status != MILLRACE_OK)
        return status;
    waiting_on = waiting_on ? waiting_on : ignore_reader;
    waiting_on(reader);
    status = millrace_describe(reader, schema, error);
    waiting_on(NULL);
    millrace_close(reader);
    return status;
}

const struct millrace_feature *image_job_feature(const struct millrace_schema *schema,
                                                 const char *name)
{
    for (size_t i = 0; i < schema->feature_count; i++)
        if (!schema->features[i]->feature_list && strcmp(schema->features[i]->name, name) == 0)
            return schema->features[i];
    return NULL;
}

static enum millrace_status begin(const struct millrace_options *options, struct image_start *start,
                                  struct millrace_error *error)
{
    if (start->reader)
        millrace_close(start->reader);
    start->reader = NULL;
    enum millrace_status status = millrace_open(options, &start->reader, error);
    if (status != MILLRACE_OK)
        return status;
    start->waiting_on(start->reader);
    status = millrace_next(start->reader, &start->batch, error);
    start->waiting_on(NULL);
    return status;
}

static enum millrace_status begin_encoded(const struct image_job *job,
                                          const struct millrace_options *options,
                                          struct image_start *start, struct millrace_error *error)
{
    struct image_job encoded = *job;
    read_as_encoded(job, &encoded.fields[IMAGE_FIELD]);
    struct millrace_options decoding = *options;
    decoding.fields = encoded.fields;
    if (options->notice && options->rank == 0) {
        char *message = alloc_format("%s holds encoded images%s", options->data,
                                     job->greys ? "; --image_shape has them read in grey" : "");
        options->notice(options->notice_context, message);
        free(message);
    }
    return begin(&decoding, start, error);
}

/* False, with *status and *error set, if the wait was ended. Data that cannot be sampled counts as
 * pixels, since reading it gives the better error. */
static bool find_out(const struct millrace_options *options, const struct image_start *start,
                     bool *encoded, enum millrace_status *status, struct millrace_error *error)
{
    struct millrace_schema *schema = NULL;
    struct millrace_error why;
    enum millrace_status outcome = image_job_sample(options, start->waiting_on, &schema, &why);
    if (outcome == MILLRACE_OK) {
        const struct millrace_feature *feature =
            image_job_feature(schema, options->fields[IMAGE_FIELD].feature);
        *encoded = feature && feature->content != MILLRACE_CONTENT_OTHER;
        millrace_schema_free(schema);
    }
    if (outcome != MILLRACE_INTERRUPTED && outcome != MILLRACE_TIMEOUT &&
        outcome != MILLRACE_SHUT_DOWN)
        return true;
    *status = outcome;
    *error = why;
    return false;
}

/* A first batch of pixels settles the question for nothing, so a sample is taken only where there
 * is none, or where records of the wrong type would be skipped. */
enum millrace_status image_job_start(const struct image_job *job,
                                     const struct millrace_options *options,
                                     struct image_start *start, struct millrace_error *error)
{
    *start =
        (struct image_start){.waiting_on = start->waiting_on ? start->waiting_on : ignore_reader};
    bool try_first = !job->may_be_encoded || !options->skip_corrupt, encoded = false;
    enum millrace_status status = MILLRACE_OK;
    if (try_first) {
        status = begin(options, start, error);
        bool in_doubt = status == MILLRACE_BAD_DATA || status == MILLRACE_END_OF_EPOCH ||
                        (status == MILLRACE_OK && start->batch->count == 0);
        if (!job->may_be_encoded || !in_doubt)
            return status;
    }
    if (!find_out(options, start, &encoded, &status, error))
        return status;
    if (encoded)
        return begin_encoded(job, options, start, error);
    return try_first ? status : begin(options, start, error);
}
