#include "common/format/stored_column.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"

enum {
    NAMES_TEXT_BYTES = 600
};

enum status column_list(const struct table_format *format, struct file *file,
                        struct stored_column **columns, size_t *count, struct error *err)
{
    enum status st = format->list(file, columns, count, err);
    for (size_t i = 0; st == STATUS_OK && i < *count; i++)
        (*columns)[i].noun = format->column_noun;
    return st;
}

enum status column_report_missing(const struct table_format *format, struct file *file,
                                  const char *name, struct error *err)
{
    struct stored_column *columns;
    size_t count;
    if (format->list(file, &columns, &count, err) != STATUS_OK)
        return error_status(err);
    error_format(err, STATUS_NOT_FOUND, "%s: no %s is named '%s'; the file has%s", file_path(file),
                 format->column_noun, name, count ? "" : " none");
    size_t listed = 0;
    for (size_t start = strlen(err->message);
         listed < count && strlen(err->message) < start + NAMES_TEXT_BYTES; listed++)
        error_append(err, "%s '%s'", listed ? "," : "", columns[listed].name);
    if (listed < count)
        error_append(err, " and %zu more", count - listed);
    free(columns);
    return STATUS_NOT_FOUND;
}

enum status column_refuse(const struct file *file, const struct stored_column *column,
                          struct error *err)
{
    error_format(err, column->fault == COLUMN_DAMAGED ? STATUS_BAD_DATA : STATUS_UNSUPPORTED,
                 "%s: %s '%s' %s", file_path(file), column->noun, column->name, column->refusal);
    return error_status(err);
}

static enum status check_size(const struct column_reader *reader, const struct file *file,
                              size_t bytes, struct error *err)
{
    if (bytes <= reader->row_bytes_max)
        return STATUS_OK;
    return error_set(err, STATUS_UNSUPPORTED,
                     "%s: %s '%s' has rows of %zu bytes, past the limit of %g MiB; "
                     "--max_record_mb raises it",
                     file_path(file), reader->column.noun, reader->column.name, bytes,
                     (double)reader->row_bytes_max / (1 << 20));
}

enum status column_open(const struct table_format *format, struct file *file, const char *name,
                        uint64_t row_bytes_max, struct string_list *sources,
                        struct column_reader **out, struct error *err)
{
    struct column_reader *reader = NULL;
    if (format->open(file, name, sources, &reader, err) != STATUS_OK)
        return error_status(err);
    if (!reader)
        return column_report_missing(format, file, name, err);
    struct stored_column *column = &reader->column;
    column->noun = format->column_noun;
    reader->format = format;
    reader->row_bytes_max = row_bytes_max;
    bool rows_vary = column->is_ragged || column->type.kind == STORED_STRING;
    enum status st = column->refusal[0]
                         ? column_refuse(file, column, err)
                         : check_size(reader, file, rows_vary ? 0 : reader->row_bytes, err);
    if (st == STATUS_OK)
        *out = reader;
    else
        format->close(reader);
    return st;
}

void column_close(struct column_reader *reader)
{
    if (reader)
        reader->format->close(reader);
}

enum status column_read(struct column_reader *reader, struct file *file, uint64_t row, uint64_t end,
                        struct span *values, struct error *err)
{
    ASSERT(row < end && end <= reader->column.shape[0]);
    enum status st = reader->format->read(reader, file, row, end, values, err);
    return st == STATUS_OK ? check_size(reader, file, values->size, err) : st;
}

char *column_shape_text(const uint64_t *shape, uint32_t rank)
{
    char text[COLUMN_RANK_MAX * sizeof ", 18446744073709551615"] = "";
    for (size_t i = 0, size = 0; i < rank; i++)
        size += (size_t)snprintf(text + size, sizeof text - size, "%s%" PRIu64, i ? ", " : "",
                                 shape[i]);
    return alloc_format("[%s]", text);
}
