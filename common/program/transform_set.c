#include "common/program/transform_set.h"

#include "common/base/alloc.h"

static enum status parse_field(const struct field *field, struct transform **out, struct error *err)
{
    bool is_string =
        field->source == FIELD_RECORD || (field->source == FIELD_STRINGS && field->elements == 1);
    if (field->varying || field->feature_list || (!is_string && field->source >= FIELD_ENCODED))
        return error_set(err, STATUS_INVALID,
                         "it needs one string, or a fixed number of values, in each record");
    enum dtype dtype = field->source == FIELD_INT64   ? DTYPE_INT64
                       : field->source == FIELD_FLOAT ? DTYPE_FLOAT32
                                                      : field->raw_dtype;
    return transform_parse(field->transform,
                           (struct transform_input){is_string, dtype, field->elements}, out, err);
}

static enum status add_field(struct transform_set *set, const struct field *field,
                             struct transform **out, struct error *err)
{
    if (parse_field(field, out, err) != STATUS_OK)
        return error_wrap(err, "the transform of feature '%s'", field->feature);
    set->sent_bytes += transform_sent_bytes(*out);
    if (set->sent_bytes > TRANSFORM_ROW_BYTES_MAX)
        return error_set(err, STATUS_INVALID, "a record's results may have at most %d MiB in all",
                         TRANSFORM_ROW_BYTES_MAX >> 20);
    return STATUS_OK;
}

enum status transform_set_parse(const struct program *program, struct transform_set *set,
                                struct error *err)
{
    *set = (struct transform_set){.of_field = ALLOC_ARRAY(struct transform *, program->field_count),
                                  .field_count = program->field_count};
    enum status st = STATUS_OK;
    for (size_t i = 0; i < program->field_count && st == STATUS_OK; i++)
        if (program->fields[i].transform)
            st = add_field(set, &program->fields[i], &set->of_field[i], err);
    if (st != STATUS_OK)
        transform_set_free(set);
    return st;
}

void transform_set_free(struct transform_set *set)
{
    for (size_t i = 0; i < set->field_count; i++)
        transform_destroy(set->of_field[i]);
    free((void *)set->of_field);
    *set = (struct transform_set){0};
}
