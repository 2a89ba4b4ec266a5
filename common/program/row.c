#include "common/program/row.h"

#include <string.h>

struct span row_take_bytes(struct span *row, size_t size)
{
    const struct span taken = {row->data, size};
    *row = (struct span){row->data + size, row->size - size};
    return taken;
}

uint64_t row_take_count(struct span *row)
{
    uint64_t count;
    memcpy(&count, row_take_bytes(row, sizeof count).data, sizeof count);
    return count;
}

/* Takes a count of things, of at least `least_bytes` each, that the rest must have room for. */
static bool take_checked_count(struct span *row, size_t least_bytes, uint64_t *count)
{
    if (row->size < sizeof *count)
        return false;
    *count = row_take_count(row);
    return *count <= row->size / least_bytes;
}

static bool pass_string(struct span *row, struct row_extent *extent)
{
    uint64_t size;
    if (!take_checked_count(row, 1, &size))
        return false;
    extent->string_bytes += row_take_bytes(row, size).size;
    extent->values++;
    return true;
}

static bool pass_step(const struct field *field, size_t value_bytes, struct span *row,
                      struct row_extent *extent)
{
    uint64_t count;
    if (!take_checked_count(row, value_bytes, &count) || count % field_elements(field) != 0)
        return false;
    extent->steps++;
    if (!field_has_strings(field)) {
        row_take_bytes(row, count * value_bytes);
        extent->values += count;
        return true;
    }
    while (count > 0 && pass_string(row, extent))
        count--;
    return count == 0;
}

bool row_measure(const struct field *field, enum dtype dtype, struct span row,
                 struct row_extent *extent)
{
    size_t value_bytes = dtype_size(dtype);
    *extent = (struct row_extent){0};
    if (row_is_one_string(field)) {
        *extent = (struct row_extent){.values = 1, .string_bytes = row.size};
        return true;
    }
    bool ok = dtype_is_plain(dtype);
    if (row_has_steps(field)) {
        while (ok && row.size > 0)
            ok = pass_step(field, value_bytes, &row, extent);
    } else if (field_has_strings(field)) {
        while (ok && row.size > 0)
            ok = pass_string(&row, extent);
    } else if (ok) {
        extent->values = row.size / value_bytes;
        ok = row.size % value_bytes == 0;
    }
    if (field->varying || field->feature_list)
        return ok && extent->values % field_elements(field) == 0;
    return ok && extent->values == field_elements(field);
}
