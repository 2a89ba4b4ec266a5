#include "tools/files/datasets.h"

#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/format/hdf5/rows.h"
#include "common/format/shown.h"

struct datasets {
    struct file *file;
    uint64_t row_bytes_max;
    struct hdf5_dataset *items;
    size_t count;
    uint64_t next_row; /* to visit */
};

struct datasets *datasets_open(const struct scan_options *options, const char *path)
{
    struct file *file = NULL;
    struct error ignored; /* reading it as records meets the same error */
    bool is_hdf5 = false;
    if (file_open(path, NULL, &file, &ignored) != STATUS_OK ||
        hdf5_recognize(file, &is_hdf5, &ignored) != STATUS_OK || !is_hdf5) {
        file_close(file);
        return NULL;
    }
    struct datasets *datasets = ALLOC(struct datasets);
    datasets->file = file;
    datasets->row_bytes_max = (uint64_t)options->max_record_mb << 20;
    return datasets;
}

void datasets_close(struct datasets *datasets)
{
    if (!datasets)
        return;
    file_close(datasets->file);
    free(datasets->items);
    free(datasets);
}

static enum status open_rows(const struct datasets *datasets, const struct hdf5_dataset *dataset,
                             struct hdf5_rows **rows, struct error *err)
{
    if (dataset->refusal[0])
        return hdf5_refuse(datasets->file, dataset, err);
    return hdf5_rows_open(datasets->file, dataset->name, datasets->row_bytes_max, NULL, rows, err);
}

static uint64_t length_of(const struct hdf5_rows *rows)
{
    return rows ? hdf5_rows_dataset(rows)->shape[0] : 0;
}

/* Whether to begin again, since a store may have sent the damage. */
static bool doubt(struct datasets *datasets, enum status st)
{
    if (st != STATUS_BAD_DATA || !file_doubt(datasets->file))
        return false;
    free(datasets->items);
    datasets->items = NULL;
    datasets->count = 0;
    return true;
}

static enum status check(struct datasets *datasets, uint64_t *records, struct error *err)
{
    *records = 0;
    enum status st = hdf5_list(datasets->file, &datasets->items, &datasets->count, err);
    for (size_t i = 0; i < datasets->count && st == STATUS_OK; i++) {
        if (datasets->items[i].refusal[0] && datasets->items[i].fault == HDF5_NOT_ROWS)
            continue;
        struct hdf5_rows *rows = NULL;
        struct span values;
        st = open_rows(datasets, &datasets->items[i], &rows, err);
        uint64_t length = length_of(rows);
        for (uint64_t row = 0; row < length && st == STATUS_OK; row++)
            st = hdf5_rows_get(rows, datasets->file, row, length, &values, err);
        *records = max_u64(*records, st == STATUS_OK ? length : 0);
        hdf5_rows_close(rows);
    }
    return st;
}

enum status datasets_check(struct datasets *datasets, uint64_t *records, struct error *err)
{
    enum status st = check(datasets, records, err);
    return doubt(datasets, st) ? check(datasets, records, err) : st;
}

static enum status visit_rows(struct datasets *datasets, struct hdf5_rows **all,
                              datasets_visitor *visit, void *context, struct error *err)
{
    struct dataset_row *found = ALLOC_ARRAY(struct dataset_row, datasets->count);
    enum status st = STATUS_OK;
    for (uint64_t row = datasets->next_row; st == STATUS_OK; row++) {
        datasets->next_row = row;
        size_t count = 0;
        for (size_t i = 0; i < datasets->count && st == STATUS_OK; i++) {
            if (row >= length_of(all[i]))
                continue;
            found[count].dataset = hdf5_rows_dataset(all[i]);
            st = hdf5_rows_get(all[i], datasets->file, row, length_of(all[i]),
                               &found[count++].values, err);
        }
        if (st != STATUS_OK || count == 0)
            break;
        st = visit(context, found, count, err);
    }
    free(found);
    return st;
}

/* Opens the dataset of that name, or the members of the group. */
static enum status open_named(const struct datasets *datasets, const char *name,
                              struct hdf5_rows **all, struct error *err)
{
    const char *path = name + strspn(name, "/");
    size_t size = strlen(path), matches = 0;
    size -= size > 0 && path[size - 1] == '/';
    enum status st = STATUS_OK;
    for (size_t i = 0; i < datasets->count && st == STATUS_OK; i++) {
        const char *own = datasets->items[i].name;
        if (strncmp(own, path, size) != 0 || (own[size] != '\0' && own[size] != '/'))
            continue;
        matches++;
        st = all[i] ? STATUS_OK : open_rows(datasets, &datasets->items[i], &all[i], err);
    }
    return matches ? st : hdf5_report_missing(datasets->file, name, err);
}

static enum status open_all(const struct datasets *datasets, struct hdf5_rows **all,
                            struct error *err)
{
    enum status st = STATUS_OK;
    for (size_t i = 0; i < datasets->count && st == STATUS_OK; i++)
        st = open_rows(datasets, &datasets->items[i], &all[i], err);
    if (st == STATUS_UNSUPPORTED)
        error_append(err, "; to do without it, name the others with --feature");
    return st;
}

static enum status visit_rest(struct datasets *datasets, const struct string_list *names,
                              datasets_visitor *visit, void *context, struct error *err)
{
    enum status st = hdf5_list(datasets->file, &datasets->items, &datasets->count, err);
    struct hdf5_rows **all = ALLOC_ARRAY(struct hdf5_rows *, datasets->count);
    if (st == STATUS_OK && names->count == 0)
        st = open_all(datasets, all, err);
    for (size_t i = 0; i < names->count && st == STATUS_OK; i++)
        st = open_named(datasets, names->items[i], all, err);
    if (st == STATUS_OK)
        st = visit_rows(datasets, all, visit, context, err);
    for (size_t i = 0; i < datasets->count; i++)
        hdf5_rows_close(all[i]);
    free(all);
    return st;
}

enum status datasets_visit(struct datasets *datasets, const struct string_list *names,
                           datasets_visitor *visit, void *context, struct error *err)
{
    enum status st = visit_rest(datasets, names, visit, context, err);
    return doubt(datasets, st) ? visit_rest(datasets, names, visit, context, err) : st;
}

static json_t *sizes_json(const uint64_t *sizes, uint32_t rank)
{
    json_t *array = json_array();
    for (uint32_t i = 0; i < rank; i++)
        json_array_append_new(array, json_integer((json_int_t)sizes[i]));
    return array;
}

static json_t *dataset_json(const struct hdf5_dataset *dataset)
{
    json_t *name = shown_name(shown_span(dataset->name));
    if (dataset->refusal[0])
        return json_pack("{so so}", "name", name, "unreadable",
                         shown_name(shown_span(dataset->refusal)));
    json_t *filters = json_array();
    for (uint32_t i = 0; i < dataset->filter_count; i++)
        json_array_append_new(filters, json_string(hdf5_filter_name(dataset->filters[i])));
    return json_pack("{so ss so so? so so*}", "name", name, "type", hdf5_type_name(dataset->type),
                     "shape", sizes_json(dataset->shape, dataset->rank), "chunks",
                     dataset->chunk[0] ? sizes_json(dataset->chunk, dataset->rank) : NULL,
                     "filters", filters, "ragged", dataset->is_ragged ? json_true() : NULL);
}

json_t *datasets_json(const struct datasets *datasets)
{
    json_t *all = json_array();
    for (size_t i = 0; i < datasets->count; i++)
        json_array_append_new(all, dataset_json(&datasets->items[i]));
    return all;
}

/* Frees the text. */
static void print_owned(const char *lead, char *text)
{
    printf("%s%s", lead, text);
    free(text);
}

static void print_form(const struct hdf5_dataset *dataset)
{
    printf(": %s", hdf5_type_name(dataset->type));
    print_owned("", hdf5_shape_text(dataset->shape, dataset->rank));
    if (dataset->is_ragged)
        fputs(", in rows of varying length", stdout);
    if (dataset->type.is_big_endian && dataset->type.size > 1)
        fputs(", big-endian", stdout);
    if (dataset->chunk[0])
        print_owned(", in chunks of ", hdf5_shape_text(dataset->chunk, dataset->rank));
    for (uint32_t i = 0; i < dataset->filter_count; i++)
        printf(", %s", hdf5_filter_name(dataset->filters[i]));
}

void datasets_print(const struct datasets *datasets)
{
    for (size_t i = 0; i < datasets->count; i++) {
        const struct hdf5_dataset *dataset = &datasets->items[i];
        print_owned("              ", shown_text(shown_span(dataset->name)));
        if (dataset->refusal[0])
            print_owned(": not read, since it ", shown_text(shown_span(dataset->refusal)));
        else
            print_form(dataset);
        putchar('\n');
    }
}
