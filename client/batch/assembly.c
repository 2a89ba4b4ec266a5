#include "client/batch/assembly.h"

#include "client/batch/output.h"
#include "common/base/alloc.h"

struct assembly {
    size_t field_count;
    struct output *outputs;
    const struct millrace_array **arrays;
    struct millrace_batch batch;

    /* The step's sound records. */
    struct row *rows;
    struct record_address *addresses;
    uint64_t *places;
    size_t capacity;
};

struct assembly *assembly_create(const struct job_spec *spec)
{
    size_t field_count = program_column_count(&spec->program);
    size_t first = (size_t)(program_columns(&spec->program) - spec->program.fields);
    struct assembly *assembly = ALLOC(struct assembly);
    assembly->field_count = field_count;
    assembly->outputs = ALLOC_ARRAY(struct output, field_count);
    assembly->arrays = ALLOC_ARRAY(const struct millrace_array *, field_count);
    for (size_t i = 0; i < field_count; i++) {
        assembly->outputs[i] = output_make(&spec->field_specs[first + i], i);
        assembly->arrays[i] = &assembly->outputs[i].array;
    }
    return assembly;
}

void assembly_destroy(struct assembly *assembly)
{
    if (!assembly)
        return;
    for (size_t i = 0; i < assembly->field_count; i++)
        output_free(&assembly->outputs[i]);
    free(assembly->outputs);
    free(assembly->arrays);
    free(assembly->rows);
    free(assembly->addresses);
    free(assembly->places);
    free(assembly);
}

void *assembly_take(struct assembly *assembly, size_t field)
{
    void *data = assembly->outputs[field].data;
    assembly->outputs[field].data = NULL;
    return data;
}

static struct fetch_step leave_out_bad_records(struct assembly *assembly,
                                               const struct fetch_step *whole)
{
    if (!assembly->rows || whole->count > assembly->capacity) {
        size_t capacity = assembly->capacity = whole->count;
        assembly->rows = alloc_resize(assembly->rows, capacity, sizeof *assembly->rows);
        assembly->addresses =
            alloc_resize(assembly->addresses, capacity, sizeof *assembly->addresses);
        assembly->places = alloc_resize(assembly->places, capacity, sizeof *assembly->places);
    }
    struct fetch_step sound = *whole;
    sound.rows = assembly->rows;
    sound.addresses = assembly->addresses;
    sound.count = 0;
    for (uint32_t i = 0; i < whole->count; i++) {
        assembly->rows[sound.count] = whole->rows[i];
        assembly->addresses[sound.count] = whole->addresses[i];
        assembly->places[sound.count] = whole->first + i;
        sound.count += !whole->rows[i].is_bad;
    }
    return sound;
}

enum status assembly_build(struct assembly *assembly, const struct fetch_step *whole,
                           const struct millrace_batch **batch, struct error *err)
{
    const struct fetch_step sound = leave_out_bad_records(assembly, whole), *step = &sound;
    for (size_t field = 0; field < assembly->field_count; field++)
        if (output_build(&assembly->outputs[field], step, err) != STATUS_OK)
            return error_status(err);
    assembly->batch = (struct millrace_batch){.epoch = step->epoch,
                                              .step = step->step,
                                              .first = step->first,
                                              .count = step->count,
                                              .global_count = step->global_count,
                                              .arrays = assembly->arrays,
                                              .skipped = whole->count - step->count,
                                              .places = assembly->places};
    *batch = &assembly->batch;
    return STATUS_OK;
}
