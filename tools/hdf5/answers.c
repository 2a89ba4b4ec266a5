#include "tools/hdf5/answers.h"

#include <string.h>

#include "tools/hdf5/conventions.h"
#include "tools/hdf5/cpu_limit.h"
#include "tools/hdf5/decode.h"
#include "tools/hdf5/driver.h"
#include "tools/hdf5/refusal.h"
#include "tools/hdf5/types.h"
#include "tools/hdf5/virtual.h"

enum {
    CHUNKS_PER_STEP = 1024
};

static enum status report_damage(struct error *err)
{
    const char *cause = refusal_library_cause();
    return error_set(err, STATUS_BAD_DATA, "the HDF5 file is %s: %s",
                     strstr(cause, "truncated")        ? "cut short"
                     : strstr(cause, "open for write") ? "being written, or was never closed"
                                                       : "damaged",
                     cause);
}

static bool is_too_long(const struct bytes *list)
{
    return list->size > HDF5_DATASETS_MAX * sizeof(struct hdf5_dataset);
}

static void add_dataset(hid_t root, const char *name, struct bytes *list)
{
    struct described described;
    cpu_limit_set(STEP_CPU_SECONDS);
    if (!describe(root, name, &described))
        return;
    virtual_check(root, &described, 0, UINT64_MAX);
    bytes_append(list, &described.dataset, sizeof described.dataset);
    describe_close(&described);
}

static herr_t add_link(hid_t root, const char *name, const H5L_info_t *link, void *list)
{
    (void)link;
    struct described described;
    cpu_limit_set(STEP_CPU_SECONDS);
    if (conventions_hide(root, name) || !describe(root, name, &described))
        return 0;
    struct string_list names = {0};
    types_list_members(described.id, name, &names);
    describe_close(&described);
    for (size_t i = 0; i < names.count && !is_too_long(list); i++)
        add_dataset(root, names.items[i], list);
    string_list_free(&names);
    return is_too_long(list);
}

static enum status list(hid_t file, struct bytes *answer, struct error *err)
{
    if (H5Lvisit(file, H5_INDEX_NAME, H5_ITER_NATIVE, add_link, answer) < 0)
        return report_damage(err);
    if (is_too_long(answer))
        return error_set(err, STATUS_LIMIT, "the file has more than %d datasets to list",
                         HDF5_DATASETS_MAX);
    return STATUS_OK;
}

static bool find_chunk(const struct described *described, uint64_t index, struct hdf5_chunk *chunk)
{
    const struct hdf5_dataset *dataset = &described->dataset;
    uint64_t origin[HDF5_RANK_MAX];
    hsize_t place[H5S_MAX_RANK] = {0};
    bool sticks_out = false;
    hdf5_chunk_origin(dataset, index, origin);
    for (uint32_t i = 0; i < dataset->rank; i++) {
        place[i] = origin[i];
        sticks_out |= origin[i] + dataset->chunk[i] > dataset->shape[i];
    }
    bool found = driver_find_chunk(described->id, place, chunk);
    if (sticks_out && described->keeps_edges_plain)
        chunk->skipped = UINT32_MAX;
    return found;
}

/* A chunk that damage hides looks like one that was never written, so they are counted too. */
static bool find_chunks(const struct described *described, struct bytes *chunks)
{
    hsize_t written = 0, found = 0;
    for (uint64_t i = 0, count = hdf5_chunk_count(&described->dataset); i < count; i++) {
        struct hdf5_chunk chunk;
        if (i % CHUNKS_PER_STEP == 0)
            cpu_limit_set(STEP_CPU_SECONDS);
        found += find_chunk(described, i, &chunk);
        bytes_append(chunks, &chunk, sizeof chunk);
    }
    if (found == hdf5_chunk_count(&described->dataset))
        return true;
    hid_t space = H5Dget_space(described->id);
    bool counted = H5Dget_num_chunks(described->id, space, &written) >= 0;
    H5Sclose(space);
    return counted && written == found;
}

static void locate(hid_t file, const char *name, struct bytes *answer)
{
    struct described described;
    if (!describe(file, name, &described))
        return;
    struct hdf5_dataset *dataset = &described.dataset;
    virtual_check(file, &described, 0, UINT64_MAX);
    bytes_extend(answer, sizeof *dataset);
    if (!dataset->refusal[0] && dataset->access == HDF5_CHUNKED && !find_chunks(&described, answer))
        refusal_from_library(dataset);
    memcpy(answer->data, dataset, sizeof *dataset);
    describe_close(&described);
}

static enum status decode(hid_t file, const struct hdf5_question *question, struct bytes *answer,
                          struct error *err)
{
    struct described described;
    if (!describe(file, question->name, &described))
        return report_damage(err);
    const struct hdf5_dataset *dataset = &described.dataset;
    virtual_check(file, &described, question->first_row, question->rows);
    cpu_limit_set(DECODE_CPU_SECONDS);
    enum status st =
        dataset->refusal[0]
            ? error_set(err, STATUS_BAD_DATA, "dataset '%s' %s", dataset->name, dataset->refusal)
            : decode_rows(&described, question->first_row, question->rows, answer, err);
    describe_close(&described);
    return st;
}

enum status answer_question(int channel, const struct hdf5_question *question, struct bytes *answer,
                            struct error *err)
{
    cpu_limit_set(STEP_CPU_SECONDS);
    hid_t file = driver_open(channel, question->file_size);
    if (file < 0)
        return report_damage(err);
    enum status st = STATUS_OK;
    if (question->topic == HDF5_LIST)
        st = list(file, answer, err);
    else if (question->topic == HDF5_LOCATE)
        locate(file, question->name, answer);
    else
        st = decode(file, question, answer, err);
    H5Fclose(file);
    return st;
}
