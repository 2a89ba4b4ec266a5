#include "common/format/hdf5/library.h"

#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/format/hdf5/child.h"

static enum status report_nonsense(const struct file *file, struct error *err)
{
    return error_set(err, STATUS_BAD_DATA,
                     "%s: the HDF5 file is damaged: libhdf5 makes no sense of it", file_path(file));
}

static int compare_names(const void *left, const void *right)
{
    const struct hdf5_dataset *a = left, *b = right;
    return strcmp(a->name, b->name);
}

enum status hdf5_list(struct file *file, struct hdf5_dataset **datasets, size_t *count,
                      struct error *err)
{
    struct bytes answer = {0};
    enum status st =
        hdf5_child_ask(file, (struct hdf5_question){.topic = HDF5_LIST}, &answer, NULL, err);
    struct hdf5_dataset *found = (struct hdf5_dataset *)answer.data;
    size_t found_count = answer.size / sizeof *found;
    for (size_t i = 0; st == STATUS_OK && i < found_count; i++)
        if (!hdf5_dataset_is_valid(&found[i]))
            st = report_nonsense(file, err);
    if (st != STATUS_OK) {
        bytes_free(&answer);
        return st;
    }
    if (found_count > 1)
        qsort(found, found_count, sizeof *found, compare_names);
    *datasets = found;
    *count = found_count;
    return STATUS_OK;
}

enum status hdf5_list_sources(struct file *file, struct string_list *sources, struct error *err)
{
    struct bytes answer = {0};
    enum status st =
        hdf5_child_ask(file, (struct hdf5_question){.topic = HDF5_LIST}, &answer, sources, err);
    bytes_free(&answer);
    return st;
}

static enum status take_location(const struct file *file, struct span answer,
                                 struct hdf5_dataset *dataset, struct hdf5_chunk **chunks,
                                 struct error *err)
{
    if (answer.size < sizeof *dataset ||
        !hdf5_dataset_is_valid(memcpy(dataset, answer.data, sizeof *dataset)))
        return report_nonsense(file, err);
    if (dataset->refusal[0])
        return STATUS_OK;
    size_t size = dataset->access == HDF5_CHUNKED ? hdf5_chunk_count(dataset) * sizeof **chunks : 0;
    if (answer.size != sizeof *dataset + size)
        return report_nonsense(file, err);
    *chunks = size ? alloc_copy(answer.data + sizeof *dataset, size) : NULL;
    return STATUS_OK;
}

enum status hdf5_locate(struct file *file, const char *name, bool *found,
                        struct hdf5_dataset *dataset, struct hdf5_chunk **chunks,
                        struct string_list *sources, struct error *err)
{
    struct hdf5_question question = {.topic = HDF5_LOCATE};
    snprintf(question.name, sizeof question.name, "%s", name + strspn(name, "/"));
    struct bytes answer = {0};
    enum status st = hdf5_child_ask(file, question, &answer, sources, err);
    *found = st == STATUS_OK && answer.size > 0;
    if (*found)
        st = take_location(file, bytes_span(&answer), dataset, chunks, err);
    bytes_free(&answer);
    return st;
}

static bool is_sound_row(const struct hdf5_dataset *dataset, struct span row)
{
    if (dataset->is_ragged)
        return row.size % dataset->type.size == 0;
    uint64_t strings = 0;
    for (struct span string; stored_take_sized(&row, &string);)
        strings++;
    return row.size == 0 && strings == hdf5_row_values(dataset);
}

static bool are_sound_rows(const struct hdf5_dataset *dataset, uint64_t rows, struct span values)
{
    if (!hdf5_rows_vary(dataset))
        return values.size == rows * hdf5_row_values(dataset) * dataset->type.size;
    for (struct span row; rows > 0; rows--)
        if (!stored_take_sized(&values, &row) || !is_sound_row(dataset, row))
            return false;
    return values.size == 0;
}

enum status hdf5_decode(struct file *file, const struct hdf5_dataset *dataset, uint64_t first_row,
                        uint64_t rows, struct bytes *out, struct error *err)
{
    struct hdf5_question question = {.topic = HDF5_DECODE, .first_row = first_row, .rows = rows};
    memcpy(question.name, dataset->name, sizeof question.name);
    if (hdf5_child_ask(file, question, out, NULL, err) != STATUS_OK)
        return error_status(err);
    return are_sound_rows(dataset, rows, bytes_span(out)) ? STATUS_OK : report_nonsense(file, err);
}
