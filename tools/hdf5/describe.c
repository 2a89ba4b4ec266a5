#include "tools/hdf5/describe.h"

#include <stdio.h>
#include <string.h>

#include "common/format/hdf5/filters.h"

enum {
    CAUSE_BYTES = 128
};

#define REFUSE(dataset, ...) snprintf((dataset)->refusal, sizeof(dataset)->refusal, __VA_ARGS__)

static herr_t note_cause(unsigned depth, const H5E_error2_t *error, void *cause)
{
    if (depth == 0 && error->desc)
        snprintf(cause, CAUSE_BYTES, "%s", error->desc);
    return 0;
}

const char *describe_failure(void)
{
    static char cause[CAUSE_BYTES];
    snprintf(cause, sizeof cause, "it does not add up");
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note_cause, cause);
    return cause;
}

void describe_damage(struct hdf5_dataset *dataset)
{
    REFUSE(dataset, "is damaged, or in a format newer than libhdf5 %d.%d reads: %s", H5_VERS_MAJOR,
           H5_VERS_MINOR, describe_failure());
    dataset->is_damaged = true;
}

static bool is_half(hid_t type)
{
    size_t sign, exponent, exponent_bits, mantissa, mantissa_bits;
    return H5Tget_size(type) == 2 && H5Tget_ebias(type) == 15 &&
           H5Tget_fields(type, &sign, &exponent, &exponent_bits, &mantissa, &mantissa_bits) >= 0 &&
           sign == 15 && exponent == 10 && exponent_bits == 5 && mantissa == 0 &&
           mantissa_bits == 10;
}

/* Whether its bytes are those of a C type, in either order. */
static bool is_plain(hid_t type)
{
    size_t size = H5Tget_size(type);
    if (H5Tget_class(type) != H5T_FLOAT)
        return (size == 1 || size == 2 || size == 4 || size == 8) &&
               H5Tget_precision(type) == 8 * size;
    return is_half(type) || H5Tequal(type, H5T_IEEE_F32LE) > 0 ||
           H5Tequal(type, H5T_IEEE_F32BE) > 0 || H5Tequal(type, H5T_IEEE_F64LE) > 0 ||
           H5Tequal(type, H5T_IEEE_F64BE) > 0;
}

static void describe_number(struct described *described, hid_t type)
{
    struct hdf5_dataset *dataset = &described->dataset;
    H5T_class_t class = H5Tget_class(type);
    enum hdf5_kind kind = class == H5T_FLOAT                                       ? HDF5_FLOAT
                          : class == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_2 ? HDF5_SIGNED
                                                                                   : HDF5_UNSIGNED;
    if (is_plain(type)) {
        dataset->type = (struct hdf5_type){kind, (uint8_t)H5Tget_size(type),
                                           H5Tget_order(type) == H5T_ORDER_BE};
        return;
    }
    const hid_t widest[] = {[HDF5_UNSIGNED] = H5T_STD_U64LE,
                            [HDF5_SIGNED] = H5T_STD_I64LE,
                            [HDF5_FLOAT] = H5T_IEEE_F64LE};
    H5Tclose(described->value_type);
    described->value_type = H5Tcopy(widest[kind]);
    dataset->type = (struct hdf5_type){kind, sizeof(uint64_t), false};
    dataset->access = HDF5_BY_LIBRARY;
}

static void describe_type(struct described *described)
{
    hid_t stored = described->value_type = H5Dget_type(described->id);
    hid_t type = H5Tget_class(stored) == H5T_ENUM ? H5Tget_super(stored) : H5Tcopy(stored);
    H5T_class_t class = H5Tget_class(type);
    if (class == H5T_INTEGER || class == H5T_FLOAT || class == H5T_BITFIELD)
        describe_number(described, type);
    else
        REFUSE(&described->dataset, "holds %s, not plain numbers",
               class == H5T_STRING     ? "strings"
               : class == H5T_COMPOUND ? "compound values"
               : class == H5T_VLEN     ? "lists of varying length"
               : class == H5T_ARRAY    ? "values of an array type"
                                       : "opaque values or references");
    H5Tclose(type);
}

static void describe_shape(struct described *described)
{
    struct hdf5_dataset *dataset = &described->dataset;
    hsize_t shape[H5S_MAX_RANK];
    hid_t space = H5Dget_space(described->id);
    int rank = H5Sget_simple_extent_dims(space, shape, NULL);
    H5Sclose(space);
    if (rank < 1 || rank > HDF5_RANK_MAX) {
        REFUSE(dataset, "has %d dimensions, not from 1 to %d", rank, HDF5_RANK_MAX);
        return;
    }
    for (dataset->rank = 0; dataset->rank < (uint32_t)rank; dataset->rank++)
        dataset->shape[dataset->rank] = shape[dataset->rank];
    uint64_t values = hdf5_row_values(dataset);
    if (values == 0 || values > HDF5_ROW_VALUES_MAX || shape[0] > HDF5_ROWS_MAX)
        REFUSE(dataset, "does not have at most 2^48 rows of 1 to %d values", HDF5_ROW_VALUES_MAX);
}

static void describe_filters(struct hdf5_dataset *dataset, hid_t creation)
{
    int count = H5Pget_nfilters(creation);
    if (count > HDF5_FILTERS_MAX)
        REFUSE(dataset, "has more than %d filters", HDF5_FILTERS_MAX);
    for (int i = 0; i < count && !dataset->refusal[0]; i++) {
        char name[32] = "";
        unsigned flags;
        size_t values = 0;
        uint32_t filter = (uint32_t)H5Pget_filter2(creation, (unsigned)i, &flags, &values, NULL,
                                                   sizeof name, name, NULL);
        dataset->filters[dataset->filter_count++] = filter;
        if (!hdf5_filter_name(filter))
            REFUSE(dataset, "needs the filter plug-in %u (%.31s); write it again with gzip or lzf",
                   filter, name);
        else if (!hdf5_unfilter_knows(filter))
            dataset->access = HDF5_BY_LIBRARY;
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
        dataset->chunk[i] = chunk[i];
    if (dataset->access != HDF5_BY_LIBRARY)
        dataset->access = HDF5_CHUNKED;
    if (H5Pget_fill_value(creation, described->value_type, dataset->fill) < 0)
        memset(dataset->fill, 0, sizeof dataset->fill);
    describe_filters(dataset, creation);
    if (hdf5_chunk_bytes(dataset) > HDF5_CHUNK_BYTES_MAX ||
        hdf5_chunk_count(dataset) > HDF5_CHUNKS_MAX)
        REFUSE(dataset, "does not have at most %d chunks of at most %d MiB", HDF5_CHUNKS_MAX,
               HDF5_CHUNK_BYTES_MAX >> 20);
}

/* Compact datasets, and those that were never written, have no address. */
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
        describe_damage(dataset);
}

/* The shape of a virtual dataset is not asked for, since that would open its other files. */
static void describe_open(struct described *described)
{
    struct hdf5_dataset *dataset = &described->dataset;
    hid_t creation = H5Dget_create_plist(described->id);
    if (creation < 0) {
        describe_damage(dataset);
        return;
    }
    H5D_layout_t layout = H5Pget_layout(creation);
    if (layout == H5D_VIRTUAL || H5Pget_external_count(creation) != 0)
        REFUSE(dataset, "%s, which are not followed; list those files instead, or copy the data in",
               layout == H5D_VIRTUAL ? "is a virtual view of other files"
                                     : "keeps its values in other files");
    if (!dataset->refusal[0])
        describe_type(described);
    if (!dataset->refusal[0])
        describe_shape(described);
    if (!dataset->refusal[0] && layout == H5D_CHUNKED)
        describe_chunks(described, creation);
    else if (!dataset->refusal[0])
        describe_extent(described);
    H5Pclose(creation);
}

/* NOLINTBEGIN(readability-non-const-parameter): the signature is the library's */
static herr_t refuse_link(const char *from_file, const char *from_group, const char *to_file,
                          const char *to_object, unsigned *flags, hid_t access, void *dataset)
{
    (void)from_file, (void)from_group, (void)to_file, (void)to_object, (void)flags, (void)access;
    REFUSE((struct hdf5_dataset *)dataset,
           "is a link to another file, which is not followed; list that file instead");
    return -1;
}
/* NOLINTEND(readability-non-const-parameter) */

bool describe(hid_t file, const char *name, struct described *described)
{
    *described = (struct described){.value_type = H5I_INVALID_HID};
    struct hdf5_dataset *dataset = &described->dataset;
    snprintf(dataset->name, sizeof dataset->name, "%s", name);
    hid_t access = H5Pcreate(H5P_LINK_ACCESS);
    H5Pset_elink_cb(access, refuse_link, dataset);
    bool exists = H5Oexists_by_name(file, name, access) > 0;
    described->id = exists ? H5Oopen(file, name, access) : H5I_INVALID_HID;
    if (exists && described->id < 0)
        describe_damage(dataset);
    H5Pclose(access);
    if (described->id < 0)
        return dataset->refusal[0];
    if (H5Iget_type(described->id) != H5I_DATASET) {
        H5Oclose(described->id);
        return false;
    }
    describe_open(described);
    return true;
}

void describe_close(const struct described *described)
{
    H5Tclose(described->value_type);
    H5Oclose(described->id);
}
