#include "tools/files/table_file.h"

#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/format/shown.h"

struct table_file {
    const struct table_format *format;
    struct file *file;
    uint64_t row_bytes_max;
    struct stored_column *items;
    size_t count;
    uint64_t next_row; /* to visit */
};

struct table_file *table_file_open(const struct scan_input *input)
{
    if (!input->options.format->table)
        return NULL;
    struct table_file *table = ALLOC(struct table_file);
    table->format = input->options.format->table;
    table->file = input->file;
    table->row_bytes_max = input->record_bytes_max;
    return table;
}

void table_file_close(struct table_file *table)
{
    if (!table)
        return;
    free(table->items);
    free(table);
}

static enum status open_rows(const struct table_file *table, const struct stored_column *column,
                             struct column_reader **rows, struct error *err)
{
    if (column->refusal[0])
        return column_refuse(table->file, column, err);
    return column_open(table->format, table->file, column->name, table->row_bytes_max, NULL, rows,
                       err);
}

static uint64_t length_of(const struct column_reader *rows)
{
    return rows ? rows->column.shape[0] : 0;
}

/* Whether to begin again, since a store may have sent the damage. */
static bool doubt(struct table_file *table, enum status st)
{
    if (st != STATUS_BAD_DATA || !file_doubt(table->file))
        return false;
    free(table->items);
    table->items = NULL;
    table->count = 0;
    return true;
}

static enum status check(struct table_file *table, uint64_t *records, struct error *err)
{
    *records = 0;
    enum status st = column_list(table->format, table->file, &table->items, &table->count, err);
    for (size_t i = 0; i < table->count && st == STATUS_OK; i++) {
        if (table->items[i].refusal[0] && table->items[i].fault == COLUMN_NOT_ROWS)
            continue;
        struct column_reader *rows = NULL;
        struct span values;
        st = open_rows(table, &table->items[i], &rows, err);
        uint64_t length = length_of(rows);
        for (uint64_t row = 0; row < length && st == STATUS_OK; row++)
            st = column_read(rows, table->file, row, length, &values, err);
        *records = max_u64(*records, st == STATUS_OK ? length : 0);
        column_close(rows);
    }
    return st;
}

enum status table_file_check(struct table_file *table, uint64_t *records, struct error *err)
{
    enum status st = check(table, records, err);
    return doubt(table, st) ? check(table, records, err) : st;
}

static enum status visit_rows(struct table_file *table, struct column_reader **all,
                              table_file_visitor *visit, void *context, struct error *err)
{
    struct table_cell *found = ALLOC_ARRAY(struct table_cell, table->count);
    enum status st = STATUS_OK;
    for (uint64_t row = table->next_row; st == STATUS_OK; row++) {
        table->next_row = row;
        size_t count = 0;
        for (size_t i = 0; i < table->count && st == STATUS_OK; i++) {
            if (row >= length_of(all[i]))
                continue;
            found[count].column = &all[i]->column;
            st = column_read(all[i], table->file, row, length_of(all[i]), &found[count++].values,
                             err);
        }
        if (st != STATUS_OK || count == 0)
            break;
        st = visit(context, found, count, err);
    }
    free(found);
    return st;
}

/* Opens the column of that name, or the members of the group. */
static enum status open_named(const struct table_file *table, const char *name,
                              struct column_reader **all, struct error *err)
{
    const char *path = name + strspn(name, "/");
    size_t size = strlen(path), matches = 0;
    size -= size > 0 && path[size - 1] == '/';
    enum status st = STATUS_OK;
    for (size_t i = 0; i < table->count && st == STATUS_OK; i++) {
        const char *own = table->items[i].name;
        if (strncmp(own, path, size) != 0 || (own[size] != '\0' && own[size] != '/'))
            continue;
        matches++;
        st = all[i] ? STATUS_OK : open_rows(table, &table->items[i], &all[i], err);
    }
    return matches ? st : column_report_missing(table->format, table->file, name, err);
}

static enum status open_all(const struct table_file *table, struct column_reader **all,
                            struct error *err)
{
    enum status st = STATUS_OK;
    for (size_t i = 0; i < table->count && st == STATUS_OK; i++)
        st = open_rows(table, &table->items[i], &all[i], err);
    if (st == STATUS_UNSUPPORTED)
        error_append(err, "; to do without it, name the others with --feature");
    return st;
}

static enum status visit_rest(struct table_file *table, const struct string_list *names,
                              table_file_visitor *visit, void *context, struct error *err)
{
    enum status st = column_list(table->format, table->file, &table->items, &table->count, err);
    struct column_reader **all = ALLOC_ARRAY(struct column_reader *, table->count);
    if (st == STATUS_OK && names->count == 0)
        st = open_all(table, all, err);
    for (size_t i = 0; i < names->count && st == STATUS_OK; i++)
        st = open_named(table, names->items[i], all, err);
    if (st == STATUS_OK)
        st = visit_rows(table, all, visit, context, err);
    for (size_t i = 0; i < table->count; i++)
        column_close(all[i]);
    free(all);
    return st;
}

enum status table_file_visit(struct table_file *table, const struct string_list *names,
                             table_file_visitor *visit, void *context, struct error *err)
{
    enum status st = visit_rest(table, names, visit, context, err);
    return doubt(table, st) ? visit_rest(table, names, visit, context, err) : st;
}

static json_t *sizes_json(const uint64_t *sizes, uint32_t rank)
{
    json_t *array = json_array();
    for (uint32_t i = 0; i < rank; i++)
        json_array_append_new(array, json_integer((json_int_t)sizes[i]));
    return array;
}

static json_t *column_json(const struct stored_column *column)
{
    json_t *name = shown_name(shown_span(column->name));
    if (column->refusal[0])
        return json_pack("{so so}", "name", name, "unreadable",
                         shown_name(shown_span(column->refusal)));
    json_t *filters = json_array();
    for (uint32_t i = 0; i < column->filter_count; i++)
        json_array_append_new(filters, json_string(column->filters[i]));
    return json_pack("{so ss so so? so so*}", "name", name, "type", stored_type_name(column->type),
                     "shape", sizes_json(column->shape, column->rank), "chunks",
                     column->chunk[0] ? sizes_json(column->chunk, column->rank) : NULL, "filters",
                     filters, "ragged", column->is_ragged ? json_true() : NULL);
}

json_t *table_file_json(const struct table_file *table)
{
    json_t *all = json_array();
    for (size_t i = 0; i < table->count; i++)
        json_array_append_new(all, column_json(&table->items[i]));
    return all;
}

/* Frees the text. */
static void print_owned(const char *lead, char *text)
{
    printf("%s%s", lead, text);
    free(text);
}

static void print_form(const struct stored_column *column)
{
    printf(": %s", stored_type_name(column->type));
    print_owned("", column_shape_text(column->shape, column->rank));
    if (column->is_ragged)
        fputs(", in rows of varying length", stdout);
    if (column->type.is_big_endian && column->type.size > 1)
        fputs(", big-endian", stdout);
    if (column->chunk[0])
        print_owned(", in chunks of ", column_shape_text(column->chunk, column->rank));
    for (uint32_t i = 0; i < column->filter_count; i++)
        printf(", %s", column->filters[i]);
}

void table_file_print(const struct table_file *table)
{
    for (size_t i = 0; i < table->count; i++) {
        const struct stored_column *column = &table->items[i];
        print_owned("              ", shown_text(shown_span(column->name)));
        if (column->refusal[0])
            print_owned(": not read, since it ", shown_text(shown_span(column->refusal)));
        else
            print_form(column);
        putchar('\n');
    }
}
