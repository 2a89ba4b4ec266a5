#include "client/job_spec.h"

#include <math.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/net/daemon_flags.h"
#include "common/storage/data_argument.h"

enum {
    BATCH_SIZE_MAX = 1 << 24,
    WORLD_SIZE_MAX = 1 << 20
};

/* The sizes that the structs had in the first release. */
#define OPTIONS_SIZE_LEAST (offsetof(struct millrace_options, notice_context) + sizeof(void *))
#define FIELD_SIZE_LEAST (offsetof(struct millrace_field, keep_uint8) + sizeof(bool))

_Static_assert((int)MILLRACE_ENCODED == FIELD_ENCODED && (int)MILLRACE_UINT16 == DTYPE_UINT16 &&
                   MILLRACE_POSITION_BYTES_MAX == POSITION_BYTES_MAX,
               "the public constants are the internal ones");

static enum status check_numbers(const struct millrace_options *options, struct error *err)
{
    if (options->batch_size < 1 || options->batch_size > BATCH_SIZE_MAX)
        return error_set(err, STATUS_INVALID, "batch_size must be from 1 to %d", BATCH_SIZE_MAX);
    if (options->world_size < 1 || options->world_size > WORLD_SIZE_MAX)
        return error_set(err, STATUS_INVALID, "world_size must be from 1 to %d", WORLD_SIZE_MAX);
    if (options->rank >= options->world_size)
        return error_set(err, STATUS_INVALID, "rank %u must be less than world_size %u",
                         options->rank, options->world_size);
    if (options->start_step > 0 && options->position_size > 0)
        return error_set(err, STATUS_INVALID, "give a start_step or a position, not both");
    if (options->start_epoch > 0 && (options->start_step > 0 || options->position_size > 0))
        return error_set(err, STATUS_INVALID, "give a start_epoch or another start, not both");
    if (options->timeout_ms < 0)
        return error_set(err, STATUS_INVALID, "timeout_ms must not be negative");
    if (!options->service || !options->data)
        return error_set(err, STATUS_INVALID, "a job needs a service and data");
    if (!options->fields || options->field_count < 1 || options->field_count > PROGRAM_FIELDS_MAX)
        return error_set(err, STATUS_INVALID, "a job reads from 1 to %d features",
                         PROGRAM_FIELDS_MAX);
    return STATUS_OK;
}

static enum status check_output(const struct millrace_field *field, struct error *err)
{
    bool is_float = field->dtype == MILLRACE_FLOAT32 || field->dtype == MILLRACE_FLOAT64;
    if (field->source == MILLRACE_ENCODED)
        return STATUS_OK;
    if (dtype_size((enum dtype)field->dtype) == 0)
        return error_set(err, STATUS_INVALID, "feature '%s': unknown dtype %d", field->feature,
                         (int)field->dtype);
    if (!isfinite(field->divisor) || (!is_float && field->divisor != 1))
        return error_set(err, STATUS_INVALID,
                         "feature '%s': a divisor must be finite, and needs a float dtype",
                         field->feature);
    return STATUS_OK;
}

/* From here on the field describes its rows as they arrive: as so many plain values. */
static enum status follow_transform(const struct transform *transform, struct millrace_field *field,
                                    struct error *err)
{
    if (!transform)
        return STATUS_OK;
    const struct transform_output *result = transform_output(transform);
    field->source = MILLRACE_RAW_BYTES;
    field->raw_dtype = (enum millrace_dtype)result->sent_dtype;
    field->elements = result->elements;
    field->dtype = field->dtype ? field->dtype : (enum millrace_dtype)result->dtype;
    if (!transform_has_finish(transform))
        return STATUS_OK;
    field->keep_uint8 = false;
    if (field->dtype != MILLRACE_FLOAT32 || field->divisor != 1)
        return error_set(err, STATUS_INVALID,
                         "feature '%s': after scale or normalize, the dtype is float32, and there "
                         "is no divisor",
                         field->feature);
    return STATUS_OK;
}

static enum status copy_fields(const struct millrace_options *given, struct job_spec *spec,
                               struct error *err)
{
    size_t count = given->field_count;
    struct millrace_field *outputs = ALLOC_ARRAY(struct millrace_field, count);
    struct field *fields = ALLOC_ARRAY(struct field, count);
    for (size_t i = 0; i < count; i++) {
        struct millrace_field *output = &outputs[i];
        memcpy(output, (const char *)given->fields + i * given->field_size,
               min_u64(given->field_size, sizeof *output));
        output->feature = output->feature ? alloc_string(output->feature) : NULL;
        output->transform =
            output->transform && *output->transform ? alloc_string(output->transform) : NULL;
        output->divisor = output->divisor == 0 ? 1 : output->divisor;
        fields[i] = (struct field){.feature = output->feature,
                                   .source = (enum field_source)output->source,
                                   .raw_dtype = (enum dtype)output->raw_dtype,
                                   .elements = output->elements,
                                   .bounded = output->bounded,
                                   .min = output->min,
                                   .max = output->max,
                                   .transform = output->transform};
    }
    spec->options.fields = outputs;
    spec->program = (struct program){fields, count, given->skip_corrupt};
    enum status st = program_check(&spec->program, err);
    if (st == STATUS_OK)
        st = transform_set_parse(&spec->program, &spec->transforms, err);
    for (size_t i = 0; i < count && st == STATUS_OK; i++)
        st = follow_transform(transform_set_at(&spec->transforms, i), &outputs[i], err);
    for (size_t i = 0; i < count && st == STATUS_OK; i++)
        st = check_output(&outputs[i], err);
    return st;
}

static enum status copy_position(const struct millrace_options *given, struct job_spec *spec,
                                 struct error *err)
{
    if (given->position_size == 0)
        return STATUS_OK;
    if (!given->position || given->position_size > POSITION_BYTES_MAX)
        return error_set(err, STATUS_INVALID, "this is not a Millrace position");
    spec->has_position = true;
    bytes_append(&spec->encoded_position, given->position, given->position_size);
    return position_decode(bytes_span(&spec->encoded_position), &spec->position, err);
}

static enum status load_credentials(const struct millrace_options *given, struct job_spec *spec,
                                    struct error *err)
{
    const struct credential_settings settings = {.token_file = given->token_file,
                                                 .token = given->token,
                                                 .tls_ca = given->tls_ca,
                                                 .tls_cert = given->tls_cert,
                                                 .tls_key = given->tls_key,
                                                 .tls_name = given->tls_name};
    return credentials_load(&settings, &spec->credentials, err);
}

static enum status copy_patterns(const struct millrace_options *given, struct job_spec *spec,
                                 struct error *err)
{
    enum status st = data_argument_patterns(given->data, &spec->patterns, err);
    for (size_t i = 0; i < given->more_data_count && st == STATUS_OK; i++)
        st = data_argument_patterns(given->more_data[i], &spec->patterns, err);
    return st;
}

enum status job_spec_read(const struct millrace_options *options, struct job_spec *spec,
                          struct error *err)
{
    *spec = (struct job_spec){0};
    if (options->options_size < OPTIONS_SIZE_LEAST || options->field_size < FIELD_SIZE_LEAST)
        return error_set(err, STATUS_INVALID, "start the options from MILLRACE_OPTIONS_INIT");
    if (options->options_size > sizeof *options)
        return error_set(err, STATUS_INVALID, "this program needs a newer libmillrace");
    struct millrace_options given = MILLRACE_OPTIONS_INIT;
    memcpy(&given, options, options->options_size);
    spec->options = given;
    spec->options.fields = NULL;
    spec->options.service = spec->options.data = spec->options.position = NULL;
    spec->order =
        (struct order_settings){given.shuffle, given.seed, given.buffer_size, given.cycle_length};

    struct address service;
    if (check_numbers(&given, err) != STATUS_OK ||
        order_settings_check(&spec->order, err) != STATUS_OK ||
        copy_fields(&given, spec, err) != STATUS_OK ||
        load_credentials(&given, spec, err) != STATUS_OK ||
        copy_position(&given, spec, err) != STATUS_OK)
        return error_status(err);
    if (address_parse(given.service, DISPATCHER_PORT_DEFAULT, &service, err) != STATUS_OK)
        return error_wrap(err, "the service's address");
    address_format(&service, spec->service);
    if (copy_patterns(&given, spec, err) == STATUS_OK)
        return STATUS_OK;
    err->status = STATUS_BAD_DATA;
    return STATUS_BAD_DATA;
}

void job_spec_free(struct job_spec *spec)
{
    for (size_t i = 0; i < spec->program.field_count; i++) {
        free((char *)spec->program.fields[i].feature);
        free((char *)spec->program.fields[i].transform);
    }
    free((void *)spec->program.fields);
    free((void *)spec->options.fields);
    transform_set_free(&spec->transforms);
    credentials_destroy(spec->credentials);
    string_list_free(&spec->patterns);
    position_free(&spec->position);
    bytes_free(&spec->encoded_position);
}
