#include "tools/hdf5/describe.h"

#include <stdio.h>
#include <string.h>

#include "common/format/hdf5/filters.h"
#include "tools/hdf5/conventions.h"
#include "tools/hdf5/refusal.h"
#include "tools/hdf5/types.h"

static void describe_shape(hid_t file, struct described *described)
{
    struct hdf5_dataset *dataset = &described->dataset;
    hsize_t sizes[H5S_MAX_RANK];
    hid_t space = H5Dget_space(described->id);
    int rank = H5Sget_simple_extent_dims(space, sizes, NULL);
    H5Sclose(space);
    if (rank == 0)
        refusal_set(dataset, COLUMN_NOT_ROWS,
                    "has 0 dimensions, so it is a single value and has no rows");
    if (rank < 1 || rank > HDF5_RANK_MAX) {
        refusal_set(dataset, COLUMN_NOT_ROWS, "has %d dimensions, not from 1 to %d", rank,
                    HDF5_RANK_MAX);
        return;
    }
    dataset->rank = described->stored_rank = (uint32_t)rank;
    for (uint32_t i = 0; i < dataset->rank; i++)
        described->stored_axis[i] = i;
    conventions_order_axes(file, described, sizes);
    for (uint32_t i = 0; i < dataset->rank; i++) {
        dataset->shape[i] = sizes[described->stored_axis[i]];
        if (described->stored_axis[i] != i)
            dataset->access = HDF5_BY_LIBRARY;
    }
}

static void check_size(struct hdf5_dataset *dataset)
{
    uint64_t values = hdf5_row_values(dataset);
    if (values == 0 || values > HDF5_ROW_VALUES_MAX || dataset->shape[0] > HDF5_ROWS_MAX)
        refusal_set(dataset, COLUMN_NOT_ROWS, "does not have at most 2^48 rows of 1 to %d values",
                    HDF5_ROW_VALUES_MAX);
}

static void describe_filters(struct hdf5_dataset *dataset, hid_t creation)
{
    int count = H5Pget_nfilters(creation);
    if (count > HDF5_FILTERS_MAX)
        refusal_set(dataset, COLUMN_NOT_ROWS, "has more than %d filters", HDF5_FILTERS_MAX);
    for (int i = 0; i < count && !dataset->refusal[0]; i++) {
        char name[32] = "";
        unsigned flags;
        size_t values = 0;
        H5Z_filter_t filter =
            H5Pget_filter2(creation, (unsigned)i, &flags, &values, NULL, sizeof name, name, NULL);
        dataset->filters[dataset->filter_count++] = (uint32_t)filter;
        if (hdf5_unfilter_knows((uint32_t)filter))
            continue;
        dataset->access = HDF5_BY_LIBRARY;
        if (H5Zfilter_avail(filter) <= 0)
            refusal_set(dataset, COLUMN_UNAVAILABLE,
                        "needs the filter plug-in %d (%.31s); set HDF5_PLUGIN_PATH for the workers "
                        "to a folder "
                        "that has it, such as Python's hdf5plugin.PLUGIN_PATH, or write the "
                        "dataset with gzip or zstd",
                        filter, name);
    }
}

static void describe_chunks(struct described *described, hid_t creation)
{
    struct hdf5_dataset *dataset = &described->dataset;
    hsize_t chunk[H5S_MAX_RANK] = {0};
    unsigned options = 0;
    H5Pget_chunk(creation, H5S_MAX_RANK, chunk);
    H5Pget_chunk_opts(creation, &options);
    described->keeps_edges_plain = options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS;
    for (uint32_t i = 0; i < dataset->rank; i++)
        dataset->chunk[i] =
            i < described->stored_rank ? chunk[described->stored_axis[i]] : dataset->shape[i];
    if (dataset->access != HDF5_BY_LIBRARY) {
        dataset->access = HDF5_CHUNKED;
        if (H5Pget_fill_value(creation, described->value_type, dataset->fill) < 0)
            memset(dataset->fill, 0, sizeof dataset->fill);
    }
    describe_filters(dataset, creation);
    if (hdf5_chunk_bytes(dataset) > HDF5_CHUNK_BYTES_MAX ||
        hdf5_chunk_count(dataset) > HDF5_CHUNKS_MAX)
        refusal_set(dataset, COLUMN_NOT_ROWS, "does not have at most %d chunks of at most %d MiB",
                    HDF5_CHUNKS_MAX, HDF5_CHUNK_BYTES_MAX >> 20);
}

/* Compact and virtual datasets, and those that were never written, have no address. */
static void describe_extent(struct described *described)
{
    struct hdf5_dataset *dataset = &described->dataset;
    H5D_space_status_t status = H5D_SPACE_STATUS_ERROR;
    H5Dget_space_status(described->id, &status);
    dataset->address = H5Dget_offset(described->id);
    if (status != H5D_SPACE_STATUS_ALLOCATED || dataset->address == HADDR_UNDEF)
        dataset->access = HDF5_BY_LIBRARY;
    uint64_t row_bytes = hdf5_row_values(dataset) * dataset->type.size;
    if (dataset->access == HDF5_CONTIGUOUS &&
        H5Dget_storage_size(described->id) / row_bytes != dataset->shape[0])
        refusal_from_library(dataset);
}

/* Its length would depend on which of its sources happen to be there. */
static bool grows_with_sources(hid_t creation)
{
    size_t count = 0;
    bool grows = false;
    if (H5Pget_layout(creation) == H5D_VIRTUAL)
        H5Pget_virtual_count(creation, &count);
    for (size_t i = 0; i < count && !grows; i++) {
        hid_t part = H5Pget_virtual_vspace(creation, i);
        grows = H5Sget_select_npoints(part) < 0;
        H5Sclose(part);
    }
    return grows;
}

/* False if it lacks the member. */
static bool describe_open(hid_t file, struct described *described)
{
    struct hdf5_dataset *dataset = &described->dataset;
    hid_t creation = H5Dget_create_plist(described->id);
    if (creation < 0)
        refusal_from_library(dataset);
    else if (H5Pget_external_count(creation) != 0)
        refusal_set(dataset, COLUMN_NOT_ROWS,
                    "keeps its values in raw files, which are not followed; copy the data in");
    else if (grows_with_sources(creation))
        refusal_set(dataset, COLUMN_NOT_ROWS,
                    "is a virtual dataset of unlimited length, so a missing source would go "
                    "unnoticed; list its sources instead");
    if (!dataset->refusal[0])
        describe_shape(file, described);
    bool exists = dataset->refusal[0] || types_describe(described);
    check_size(dataset);
    if (exists && !dataset->refusal[0] && H5Pget_layout(creation) == H5D_CHUNKED)
        describe_chunks(described, creation);
    else if (exists && !dataset->refusal[0])
        describe_extent(described);
    H5Pclose(creation);
    return exists;
}

/* NOLINTBEGIN(readability-non-const-parameter): the signature is the library's */
static herr_t refuse_link(const char *from_file, const char *from_group, const char *to_file,
                          const char *to_object, unsigned *flags, hid_t access, void *dataset)
{
    (void)from_file, (void)from_group, (void)to_file, (void)to_object, (void)flags, (void)access;
    refusal_set(dataset, COLUMN_NOT_ROWS,
                "is a link to another file, which is not followed; list that file instead");
    return -1;
}
/* NOLINTEND(readability-non-const-parameter) */

/* Opens the object that the name leads to, or else the last one on its way. */
static void open_object(hid_t file, const char *name, struct described *described)
{
    struct hdf5_dataset *dataset = &described->dataset;
    char path[sizeof dataset->name];
    memcpy(path, dataset->name, sizeof path);
    hid_t access = H5Pcreate(H5P_LINK_ACCESS);
    H5Pset_elink_cb(access, refuse_link, dataset);
    for (char *end = path + strlen(path); end && !dataset->refusal[0] && described->id < 0;
         end = strrchr(path, '/')) {
        *end = '\0';
        described->member = name + (end - path) + (name[end - path] == '/');
        if (H5Oexists_by_name(file, path, access) > 0) {
            described->id = H5Oopen(file, path, access);
            if (described->id < 0)
                refusal_from_library(dataset);
        } else if (H5Lexists(file, path, access) > 0) {
            refusal_set(dataset, COLUMN_NOT_ROWS, "is a link that leads nowhere");
        }
    }
    H5Pclose(access);
}

bool describe(hid_t file, const char *name, struct described *described)
{
    *described = (struct described){
        .id = H5I_INVALID_HID, .value_type = H5I_INVALID_HID, .leaf_type = H5I_INVALID_HID};
    struct hdf5_dataset *dataset = &described->dataset;
    if (snprintf(dataset->name, sizeof dataset->name, "%s", name) > HDF5_NAME_BYTES_MAX)
        refusal_set(dataset, COLUMN_NOT_ROWS, "has a name of more than %d bytes",
                    HDF5_NAME_BYTES_MAX);
    open_object(file, name, described);
    if (described->id < 0)
        return dataset->refusal[0];
    if (H5Iget_type(described->id) == H5I_DATASET && describe_open(file, described))
        return true;
    describe_close(described);
    return false;
}

void describe_close(const struct described *described)
{
    H5Tclose(described->leaf_type);
    H5Tclose(described->value_type);
    H5Oclose(described->id);
}
