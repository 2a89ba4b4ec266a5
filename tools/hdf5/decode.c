#include "tools/hdf5/decode.h"

#include <string.h>

#include "tools/hdf5/refusal.h"

/* Some rows, as libhdf5 gives them: with the axes in the file's order. */
struct slab {
    hsize_t count[HDF5_RANK_MAX];
    size_t element_bytes, elements;
    bool is_in_order;
    struct bytes data;
};

static void put_axes_in_order(const struct described *described, struct slab *slab)
{
    size_t strides[HDF5_RANK_MAX], stride = slab->element_bytes, from = 0;
    for (uint32_t i = described->stored_rank; i-- > 0; stride *= slab->count[i])
        strides[i] = stride;
    hsize_t at[HDF5_RANK_MAX] = {0};
    struct bytes ordered = {0};
    uint8_t *to = bytes_extend(&ordered, slab->data.size);
    for (size_t left = slab->elements; left > 0; left--) {
        to = mempcpy(to, slab->data.data + from, slab->element_bytes);
        for (uint32_t i = described->stored_rank; i-- > 0;) {
            uint32_t axis = described->stored_axis[i];
            from += strides[axis];
            if (++at[axis] < slab->count[axis])
                break;
            from -= at[axis] * strides[axis];
            at[axis] = 0;
        }
    }
    bytes_free(&slab->data);
    slab->data = ordered;
}

static void append_sized(struct bytes *out, const void *data, uint64_t size)
{
    bytes_append(out, &size, sizeof size);
    bytes_append(out, data, size);
}

static void append_lists(const struct described *described, const struct slab *slab,
                         struct bytes *out)
{
    const hvl_t *lists = (const hvl_t *)slab->data.data;
    for (size_t i = 0; i < slab->elements; i++)
        append_sized(out, lists[i].p, lists[i].len * described->dataset.type.size);
}

/* Strings of a fixed size lose their padding, as in NumPy. Opaque values keep every byte. */
static void append_strings(const struct described *described, const struct slab *slab,
                           struct bytes *out)
{
    size_t leaf_bytes = H5Tget_size(described->leaf_type);
    bool are_pointers = H5Tis_variable_str(described->leaf_type) > 0;
    bool are_padded = !are_pointers && H5Tget_class(described->leaf_type) == H5T_STRING;
    struct bytes row = {0};
    for (size_t at = 0; at < slab->data.size; append_sized(out, row.data, row.size)) {
        row.size = 0;
        for (uint64_t left = hdf5_row_values(&described->dataset); left > 0;
             left--, at += leaf_bytes) {
            const char *string = (const char *)slab->data.data + at;
            size_t size = leaf_bytes;
            if (are_pointers) {
                string = *(const char *const *)string;
                size = string ? strlen(string) : 0;
            }
            while (are_padded && size > 0 && string[size - 1] == '\0')
                size--;
            append_sized(&row, string, size);
        }
    }
    bytes_free(&row);
}

enum status decode_rows(const struct described *described, uint64_t first_row, uint64_t rows,
                        struct bytes *out, struct error *err)
{
    const struct hdf5_dataset *dataset = &described->dataset;
    struct slab slab = {
        .element_bytes = H5Tget_size(described->value_type), .elements = 1, .is_in_order = true};
    hsize_t start[HDF5_RANK_MAX] = {0};
    start[described->stored_axis[0]] = first_row;
    for (uint32_t i = 0; i < described->stored_rank; i++) {
        slab.elements *= slab.count[described->stored_axis[i]] = i == 0 ? rows : dataset->shape[i];
        slab.is_in_order &= described->stored_axis[i] == i;
    }
    size_t size = slab.elements * slab.element_bytes;
    memset(bytes_extend(&slab.data, size), 0, size);
    hid_t from = H5Dget_space(described->id),
          to = H5Screate_simple((int)described->stored_rank, slab.count, NULL);
    enum status st = STATUS_OK;
    if (H5Sselect_hyperslab(from, H5S_SELECT_SET, start, NULL, slab.count, NULL) < 0 ||
        H5Dread(described->id, described->value_type, to, from, H5P_DEFAULT, slab.data.data) < 0)
        st = error_set(err, STATUS_BAD_DATA, "dataset '%s': a chunk cannot be decoded: %s",
                       dataset->name, refusal_library_cause());
    if (st == STATUS_OK && !slab.is_in_order)
        put_axes_in_order(described, &slab);
    if (st == STATUS_OK && hdf5_rows_vary(dataset)) {
        (dataset->is_ragged ? append_lists : append_strings)(described, &slab, out);
        H5Dvlen_reclaim(described->value_type, to, H5P_DEFAULT, slab.data.data);
        bytes_free(&slab.data);
    } else {
        *out = slab.data;
    }
    H5Sclose(to);
    H5Sclose(from);
    return st;
}
