#include "common/format/hdf5/library.h"

#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/format/hdf5/child.h"
#include "common/format/hdf5/signature.h"
#include "common/format/record_frame.h"
#include "common/format/sniff.h"

enum {
    NAMES_TEXT_BYTES = 600
};

static bool begins_as_records(struct span head)
{
    return sniff_compression(head) != COMPRESSION_NONE ||
           (head.size == RECORD_HEADER_BYTES && record_frame_checks(head.data, sizeof(uint64_t)));
}

enum status hdf5_recognize(struct file *file, bool *is_hdf5, struct error *err)
{
    *is_hdf5 = false;
    uint8_t head[RECORD_HEADER_BYTES];
    size_t got;
    if (file_read_at(file, 0, head, sizeof head, &got, err) != STATUS_OK)
        return error_status(err);
    return begins_as_records((struct span){head, got}) ? STATUS_OK
                                                       : hdf5_find_signature(file, is_hdf5, err);
}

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

enum status hdf5_report_missing(struct file *file, const char *name, struct error *err)
{
    struct hdf5_dataset *datasets;
    size_t count;
    if (hdf5_list(file, &datasets, &count, err) != STATUS_OK)
        return error_status(err);
    error_format(err, STATUS_NOT_FOUND, "%s: no dataset is named '%s'; the file has%s",
                 file_path(file), name, count ? "" : " none");
    size_t listed = 0;
    for (size_t start = strlen(err->message);
         listed < count && strlen(err->message) < start + NAMES_TEXT_BYTES; listed++)
        error_append(err, "%s '%s'", listed ? "," : "", datasets[listed].name);
    if (listed < count)
        error_append(err, " and %zu more", count - listed);
    free(datasets);
    return STATUS_NOT_FOUND;
}

enum status hdf5_refuse(const struct file *file, const struct hdf5_dataset *dataset,
                        struct error *err)
{
    error_format(err, dataset->fault == HDF5_DAMAGED ? STATUS_BAD_DATA : STATUS_UNSUPPORTED,
                 "%s: dataset '%s' %s", file_path(file), dataset->name, dataset->refusal);
    return error_status(err);
}

static enum status take_location(const struct file *file, struct span answer,
                                 struct hdf5_dataset *dataset, struct hdf5_chunk **chunks,
                                 struct error *err)
{
    if (answer.size < sizeof *dataset ||
        !hdf5_dataset_is_valid(memcpy(dataset, answer.data, sizeof *dataset)))
        return report_nonsense(file, err);
    if (dataset->refusal[0])
        return hdf5_refuse(file, dataset, err);
    size_t size = dataset->access == HDF5_CHUNKED ? hdf5_chunk_count(dataset) * sizeof **chunks : 0;
    if (answer.size != sizeof *dataset + size)
        return report_nonsense(file, err);
    *chunks = size ? alloc_copy(answer.data + sizeof *dataset, size) : NULL;
    return STATUS_OK;
}

enum status hdf5_locate(struct file *file, const char *name, struct hdf5_dataset *dataset,
                        struct hdf5_chunk **chunks, struct string_list *sources, struct error *err)
{
    struct hdf5_question question = {.topic = HDF5_LOCATE};
    snprintf(question.name, sizeof question.name, "%s", name + strspn(name, "/"));
    struct bytes answer = {0};
    enum status st = hdf5_child_ask(file, question, &answer, sources, err);
    if (st == STATUS_OK)
        st = answer.size ? take_location(file, bytes_span(&answer), dataset, chunks, err)
                         : hdf5_report_missing(file, name, err);
    bytes_free(&answer);
    return st;
}

static bool is_sound_row(const struct hdf5_dataset *dataset, struct span row)
{
    if (dataset->is_ragged)
        return row.size % dataset->type.size == 0;
    uint64_t strings = 0;
    for (struct span string; hdf5_take_sized(&row, &string);)
        strings++;
    return row.size == 0 && strings == hdf5_row_values(dataset);
}

static bool are_sound_rows(const struct hdf5_dataset *dataset, uint64_t rows, struct span values)
{
    if (!hdf5_rows_vary(dataset))
        return values.size == rows * hdf5_row_values(dataset) * dataset->type.size;
    for (struct span row; rows > 0; rows--)
        if (!hdf5_take_sized(&values, &row) || !is_sound_row(dataset, row))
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
