#include "client/assembly.h"

#include <inttypes.h>
#include <string.h>

#include "client/array_pool.h"
#include "common/base/alloc.h"
#include "common/data/convert.h"

/* Rows come in shuffled order, which the hardware cannot foresee. */
enum {
    PREFETCH_ROWS = 2,
    PREFETCH_BYTES_MAX = 1024,
    CACHE_LINE_BYTES = 64
};

struct output {
    struct millrace_array array;
    struct converter converter;
    const struct transform *finish; /* takes the converter's place, unless it is NULL */
    struct array_pool *pool;
    uint8_t *data; /* from the pool; NULL once taken */
    uint64_t *offsets;
    size_t offset_capacity;
};

struct assembly {
    const struct millrace_field *fields;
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

static void adopt_transform(struct output *output, const struct transform *transform)
{
    if (!transform)
        return;
    const struct transform_output *result = transform_output(transform);
    output->finish = transform_has_finish(transform) ? transform : NULL;
    output->array.rank = result->rank;
    for (uint32_t i = 0; i < result->rank; i++)
        output->array.shape[i] = result->shape[i];
}

struct assembly *assembly_create(const struct job_spec *spec)
{
    const struct millrace_field *fields = spec->options.fields;
    size_t field_count = spec->program.field_count;
    struct assembly *assembly = ALLOC(struct assembly);
    assembly->fields = fields;
    assembly->field_count = field_count;
    assembly->outputs = ALLOC_ARRAY(struct output, field_count);
    assembly->arrays = ALLOC_ARRAY(const struct millrace_array *, field_count);
    for (size_t i = 0; i < field_count; i++) {
        assembly->outputs[i].converter =
            converter_make((enum dtype)fields[i].dtype, fields[i].divisor);
        assembly->outputs[i].pool = array_pool_create();
        adopt_transform(&assembly->outputs[i], transform_set_at(&spec->transforms, i));
        assembly->arrays[i] = &assembly->outputs[i].array;
    }
    return assembly;
}

void assembly_destroy(struct assembly *assembly)
{
    if (!assembly)
        return;
    for (size_t i = 0; i < assembly->field_count; i++) {
        array_pool_put(assembly->outputs[i].data);
        array_pool_close(assembly->outputs[i].pool);
        free(assembly->outputs[i].offsets);
    }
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

static uint8_t *make_room(struct output *output, size_t bytes)
{
    output->data = array_pool_renew(output->pool, output->data, bytes);
    output->array.data = output->data;
    return output->data;
}

static struct span row_data(const struct row *row, size_t field)
{
    return column_row(&row->parcel->columns[field], row->index);
}

static enum dtype row_dtype(const struct row *row, size_t field)
{
    return row->parcel->columns[field].dtype;
}

static void build_encoded(struct output *output, const struct fetch_step *step, size_t field)
{
    uint64_t *offsets = output->offsets =
        alloc_grow(output->offsets, &output->offset_capacity, step->count + 1, sizeof *offsets);
    offsets[0] = 0;
    for (uint32_t i = 0; i < step->count; i++)
        offsets[i + 1] = offsets[i] + row_data(&step->rows[i], field).size;
    uint8_t *data = make_room(output, offsets[step->count]);
    for (uint32_t i = 0; i < step->count; i++)
        memcpy(data + offsets[i], row_data(&step->rows[i], field).data,
               offsets[i + 1] - offsets[i]);
    output->array.dtype = MILLRACE_UINT8;
    output->array.offsets = offsets;
}

static bool all_uint8(const struct fetch_step *step, size_t field)
{
    for (uint32_t i = 0; i < step->count; i++)
        if (row_dtype(&step->rows[i], field) != DTYPE_UINT8)
            return false;
    return true;
}

static enum status build_values(struct assembly *assembly, const struct fetch_step *step,
                                size_t field, struct error *err)
{
    static const struct converter as_bytes = {.to = DTYPE_UINT8, .divisor = 1};
    const struct millrace_field *wanted = &assembly->fields[field];
    struct output *output = &assembly->outputs[field];
    const struct converter *converter =
        wanted->keep_uint8 && all_uint8(step, field) ? &as_bytes : &output->converter;
    size_t row_bytes = wanted->elements * dtype_size(converter->to);
    uint8_t *data = make_room(output, step->count * row_bytes);
    output->array.dtype = (enum millrace_dtype)converter->to;

    for (uint32_t i = 0; i < step->count; i++) {
        if (i + PREFETCH_ROWS < step->count) {
            struct span ahead = row_data(&step->rows[i + PREFETCH_ROWS], field);
            for (size_t at = 0; at < ahead.size && at < PREFETCH_BYTES_MAX; at += CACHE_LINE_BYTES)
                __builtin_prefetch(ahead.data + at);
        }
        const struct row *row = &step->rows[i];
        if (output->finish)
            transform_finish(output->finish, (float *)(data + i * row_bytes),
                             row_data(row, field).data);
        else if (!converter_run(converter, data + i * row_bytes, row_data(row, field).data,
                                row_dtype(row, field), wanted->elements))
            return error_set(err, STATUS_BAD_DATA,
                             "%s: record %" PRIu64 ": feature '%s' has a value that %s cannot hold",
                             step->manifest->files[step->addresses[i].shard].path,
                             step->addresses[i].record, wanted->feature, dtype_name(converter->to));
    }
    return STATUS_OK;
}

static struct fetch_step leave_out_flaws(struct assembly *assembly, const struct fetch_step *whole)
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
        sound.count += !whole->rows[i].is_flawed;
    }
    return sound;
}

enum status assembly_build(struct assembly *assembly, const struct fetch_step *whole,
                           const struct millrace_batch **batch, struct error *err)
{
    const struct fetch_step sound = leave_out_flaws(assembly, whole), *step = &sound;
    for (size_t field = 0; field < assembly->field_count; field++) {
        if (assembly->fields[field].source == MILLRACE_ENCODED)
            build_encoded(&assembly->outputs[field], step, field);
        else if (build_values(assembly, step, field, err) != STATUS_OK)
            return error_status(err);
    }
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
