#include "tools/hdf5/conventions.h"

#include <string.h>

#include "common/base/alloc.h"
#include "tools/hdf5/refusal.h"

enum {
    CLASS_BYTES = 64
};

/* False unless the object has the attribute, and it is a short string. */
static bool read_class(hid_t place, const char *path, const char *name, char class[CLASS_BYTES])
{
    memset(class, 0, CLASS_BYTES);
    if (H5Aexists_by_name(place, path, name, H5P_DEFAULT) <= 0)
        return false;
    hid_t attribute = H5Aopen_by_name(place, path, name, H5P_DEFAULT, H5P_DEFAULT);
    hid_t type = H5Aget_type(attribute);
    bool found = H5Tget_class(type) == H5T_STRING && H5Tis_variable_str(type) == 0 &&
                 H5Aget_storage_size(attribute) < CLASS_BYTES &&
                 H5Aread(attribute, type, class) >= 0;
    H5Tclose(type);
    H5Aclose(attribute);
    return found;
}

bool conventions_hide(hid_t file, const char *path)
{
    if (strncmp(path, "#refs#/", strlen("#refs#/")) == 0 ||
        strncmp(path, "#subsystem#/", strlen("#subsystem#/")) == 0)
        return true;
    bool is_index = false;
    for (const char *at = path; !is_index && (at = strstr(at, "_i_")) && strchr(at, '/'); at++) {
        char class[CLASS_BYTES], *group = alloc_format("%.*s", (int)(strchr(at, '/') - path), path);
        is_index = read_class(file, group, "CLASS", class) && strcmp(class, "TINDEX") == 0;
        free(group);
    }
    return is_index;
}

static bool holds_numbers(hid_t variable, const char *class)
{
    return H5Aexists(variable, "MATLAB_empty") == 0 &&
           (strcmp(class, "double") == 0 || strcmp(class, "single") == 0 ||
            strcmp(class, "logical") == 0 ||
            strncmp(class + (class[0] == 'u'), "int", strlen("int")) == 0);
}

/* A variable's first and last sizes in MATLAB's order, and whether a vector beside it has them. */
struct ends {
    hsize_t first, last;
    bool first_is_matched, last_is_matched;
};

static herr_t match_vector(hid_t group, const char *name, const H5L_info_t *link, void *context)
{
    struct ends *ends = context;
    char class[CLASS_BYTES];
    if (link->type != H5L_TYPE_HARD || !read_class(group, name, "MATLAB_class", class))
        return 0;
    hid_t variable = H5Dopen2(group, name, H5P_DEFAULT), space = H5Dget_space(variable);
    hsize_t sizes[H5S_MAX_RANK];
    if (H5Sget_simple_extent_dims(space, sizes, NULL) == 2 && (sizes[0] == 1) != (sizes[1] == 1) &&
        holds_numbers(variable, class)) {
        ends->first_is_matched |= sizes[0] * sizes[1] == ends->first;
        ends->last_is_matched |= sizes[0] * sizes[1] == ends->last;
    }
    H5Sclose(space);
    H5Dclose(variable);
    return ends->first_is_matched;
}

/* Tables have a row for each record, but images are usually 28x28x1xN. A vector such as the labels
 * shows how many records there are. */
static bool has_records_last(hid_t file, const struct described *described, const hsize_t *sizes)
{
    struct ends ends = {.first = sizes[described->stored_rank - 1], .last = sizes[0]};
    char path[HDF5_NAME_BYTES_MAX + 2] = "/";
    H5Iget_name(described->id, path, sizeof path);
    *basename(path) = '\0';
    H5Literate_by_name(file, path, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, match_vector, &ends,
                       H5P_DEFAULT);
    return ends.last_is_matched && !ends.first_is_matched;
}

/* MATLAB's first axis is the one that the file has last. */
void conventions_order_axes(hid_t file, struct described *described, const hsize_t *sizes)
{
    char class[CLASS_BYTES];
    if (!read_class(described->id, ".", "MATLAB_class", class))
        return;
    if (!holds_numbers(described->id, class)) {
        refusal_set(&described->dataset, HDF5_NOT_ROWS,
                    "is a MATLAB %s that holds no numbers; save it as a numeric array", class);
        return;
    }
    uint32_t rank = described->stored_rank, shift = has_records_last(file, described, sizes);
    for (uint32_t i = 0; i < rank; i++)
        described->stored_axis[i] = (rank - 1 - i + shift) % rank;
}
