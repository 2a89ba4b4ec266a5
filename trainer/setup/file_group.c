#include "trainer/setup/file_group.h"

#include <string.h>

#include "common/base/alloc.h"
#include "trainer/ranks/stop.h"

enum {
    BATCH_RECORDS = 256,
    PREFETCH_BYTES = 16 << 20,
};

static bool is_alike_in_all(const struct millrace_schema *schema, const struct bound_feature *bound)
{
    const struct millrace_feature *feature = image_job_feature(schema, bound->name);
    return feature && feature->source != MILLRACE_ENCODED && !feature->varying &&
           !feature->may_be_missing;
}

static bool schema_fits(const struct settings *settings, const struct binding *binding,
                        const struct millrace_schema *schema)
{
    struct error unused;
    struct binding *found = ALLOC(struct binding);
    bool fits = binding_find(settings, schema, binding->labelled, found, &unused) == STATUS_OK &&
                binding_match(settings, binding, "", found, &unused) == STATUS_OK &&
                (!binding->labelled || is_alike_in_all(schema, &binding->label));
    for (size_t i = 0; i < binding->input_count && fits; i++)
        fits = is_alike_in_all(schema, &binding->inputs[i]);
    free(found);
    return fits;
}

/* A schema has the shapes of most of the files, so the read must hold the others to them. */
static struct millrace_field *with_shapes(const struct millrace_options *options,
                                          const struct millrace_schema *schema)
{
    struct millrace_field *fields =
        alloc_copy(options->fields, options->field_count * sizeof *fields);
    for (struct millrace_field *field = fields; field < fields + options->field_count; field++) {
        const struct millrace_feature *feature = image_job_feature(schema, field->feature);
        field->guessed = true;
        field->rank = feature->rank;
        memcpy(field->shape, feature->shape, sizeof field->shape);
    }
    return fields;
}

static bool reads(const struct millrace_options *options, bool thorough)
{
    struct millrace_reader *reader;
    struct millrace_error error;
    if (millrace_open(options, &reader, &error) != MILLRACE_OK)
        return false;
    uint64_t records;
    struct error unused;
    const struct millrace_batch *batch;
    enum millrace_status status = thorough ? MILLRACE_OK : millrace_count(reader, &records, &error);
    while (thorough && status == MILLRACE_OK)
        status = stop_check(&unused) == STATUS_OK ? millrace_next(reader, &batch, &error)
                                                  : MILLRACE_INTERRUPTED;
    millrace_close(reader);
    return status >= MILLRACE_OK;
}

bool file_group_is_sound(const struct settings *settings, const struct binding *binding,
                         struct millrace_options options, const char *const *files, size_t count)
{
    options.data = files[0];
    options.more_data = files + 1;
    options.more_data_count = count - 1;
    options.shuffle = false;
    options.epochs = 1;
    options.batch_size = settings->check_file ? BATCH_RECORDS : 1;
    options.prefetch_bytes = settings->check_file ? PREFETCH_BYTES : 1;
    struct millrace_schema *schema = NULL;
    struct millrace_error error;
    bool fits = image_job_sample(&options, NULL, &schema, &error) == MILLRACE_OK &&
                schema->hdf5_files == count && schema_fits(settings, binding, schema);
    struct millrace_field *fields = fits ? with_shapes(&options, schema) : NULL;
    millrace_schema_free(schema);
    options.fields = fields;
    fits = fits && reads(&options, settings->check_file);
    free(fields);
    return fits;
}
