#include "trainer/keras/h5_file.h"

#include <hdf5.h>
#include <string.h>

#include "common/base/alloc.h"
#include "trainer/keras/h5_guard.h"

/* HDF5 looks for a file of the image's name, so it is one that cannot exist. */
#define NO_PATH "/dev/null/weights.h5"

enum {
    GROWTH_BYTES = 1 << 20,
    STRINGS_MAX = 1 << 16,
    ATTRIBUTE_BYTES_MAX = 1 << 26,
};

/* A failed call gives a negative id, and a call that is given one fails in turn. So only the last
 * call of a chain is checked. */
struct h5_file {
    hid_t id;
    hid_t access; /* to links and datasets */
};

/* NOLINTBEGIN(readability-non-const-parameter): HDF5 sets the type */
static herr_t refuse_link(const char *file, const char *group, const char *to_file,
                          const char *to_object, unsigned *flags, hid_t access, void *context)
{
    (void)file, (void)group, (void)to_file, (void)to_object, (void)flags, (void)access;
    (void)context;
    return -1;
}
/* NOLINTEND(readability-non-const-parameter) */

static hid_t start_access(const char *name)
{
    h5_guard_raise(name);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    H5PLset_loading_state(0);
    return H5Pcreate(H5P_FILE_ACCESS);
}

static enum status finish_opening(const char *path, hid_t access, struct h5_file **out,
                                  struct error *err)
{
    hid_t id = H5Fopen(path, H5F_ACC_RDONLY, access);
    H5Pclose(access);
    if (id < 0) {
        h5_guard_lower();
        return error_set(err, STATUS_BAD_DATA, "its HDF5 is damaged or cut short");
    }
    *out = ALLOC(struct h5_file);
    **out = (struct h5_file){id, H5Pcreate(H5P_DATASET_ACCESS)};
    H5Pset_elink_cb((*out)->access, refuse_link, NULL);
    return STATUS_OK;
}

enum status h5_file_open(const char *path, struct h5_file **out, struct error *err)
{
    hid_t access = start_access(path);
    H5Pset_file_locking(access, false, true); /* which many shared file systems lack */
    return finish_opening(path, access, out, err);
}

enum status h5_file_open_image(const char *name, struct span image, struct h5_file **out,
                               struct error *err)
{
    hid_t access = start_access(name);
    h5_guard_allow(image.size);
    H5Pset_fapl_core(access, GROWTH_BYTES, false);
    H5Pset_file_image(access, (void *)image.data, image.size);
    return finish_opening(NO_PATH, access, out, err);
}

void h5_file_close(struct h5_file *file)
{
    if (!file)
        return;
    H5Pclose(file->access);
    H5Fclose(file->id);
    h5_guard_lower();
    free(file);
}

bool h5_file_has(const struct h5_file *file, const char *path)
{
    return H5Lexists(file->id, path, file->access) > 0;
}

static bool read_varying(hid_t attribute, hid_t type, size_t count, struct string_list *strings)
{
    char **items = ALLOC_ARRAY(char *, count);
    bool read = H5Aread(attribute, type, (void *)items) >= 0;
    for (size_t i = 0; read && i < count; i++) {
        string_list_add(strings, items[i] ? items[i] : "");
        H5free_memory(items[i]);
    }
    free((void *)items);
    return read;
}

static bool read_fixed(hid_t attribute, hid_t type, size_t count, struct string_list *strings)
{
    size_t size = H5Tget_size(type);
    if (size == 0 || size > ATTRIBUTE_BYTES_MAX / count)
        return false;
    char *items = alloc_zeroed(count, size);
    bool read = H5Aread(attribute, type, items) >= 0;
    for (size_t i = 0; read && i < count; i++)
        string_list_adopt(strings, alloc_format("%.*s", (int)size, items + i * size));
    free(items);
    return read;
}

bool h5_file_strings(const struct h5_file *file, const char *path, const char *attribute,
                     struct string_list *strings)
{
    hid_t id = H5Aopen_by_name(file->id, path, attribute, H5P_DEFAULT, file->access);
    hid_t type = H5Aget_type(id), space = H5Aget_space(id);
    hssize_t count = H5Sget_simple_extent_npoints(space);
    bool read = id >= 0 && count == 0; /* NumPy gives an empty list the type of floats */
    if (count > 0 && count <= STRINGS_MAX && H5Tget_class(type) == H5T_STRING)
        read = (H5Tis_variable_str(type) > 0 ? read_varying : read_fixed)(id, type, (size_t)count,
                                                                          strings);
    H5Sclose(space);
    H5Tclose(type);
    H5Aclose(id);
    return read;
}

static void append_shape(struct error *err, const hsize_t *sizes, size_t rank)
{
    error_append(err, "(");
    for (size_t i = 0; i < rank; i++)
        error_append(err, "%s%llu", i ? ", " : "", (unsigned long long)sizes[i]);
    error_append(err, ")");
}

static enum status check_shape(hid_t set, const char *path, struct weight_shape shape,
                               struct error *err)
{
    hsize_t found[H5S_MAX_RANK] = {0}, wanted[WEIGHT_RANK_MAX] = {0};
    hid_t space = H5Dget_space(set);
    int rank = H5Sget_simple_extent_dims(space, found, NULL);
    H5Sclose(space);
    for (size_t i = 0; i < shape.rank; i++)
        wanted[i] = shape.sizes[i];
    if (rank == (int)shape.rank && memcmp(found, wanted, sizeof wanted) == 0)
        return STATUS_OK;
    error_format(err, STATUS_BAD_DATA, "%s has the shape ", path);
    append_shape(err, found, rank > 0 ? (size_t)rank : 0);
    error_append(err, ", and the model needs ");
    append_shape(err, wanted, shape.rank);
    return STATUS_BAD_DATA;
}

static enum status check_storage(hid_t set, const char *path, struct error *err)
{
    hid_t creation = H5Dget_create_plist(set), type = H5Dget_type(set);
    bool is_inside = H5Pget_layout(creation) != H5D_VIRTUAL && H5Pget_external_count(creation) == 0;
    bool is_real = H5Tget_class(type) == H5T_FLOAT;
    H5Tclose(type);
    H5Pclose(creation);
    if (!is_inside)
        return error_set(err, STATUS_UNSUPPORTED, "%s is kept in another file", path);
    if (!is_real)
        return error_set(err, STATUS_UNSUPPORTED, "%s is not of floating-point numbers", path);
    return STATUS_OK;
}

enum status h5_file_floats(const struct h5_file *file, const char *path, struct weight_shape shape,
                           float *values, struct error *err)
{
    size_t bytes = sizeof(float);
    for (size_t i = 0; i < shape.rank; i++)
        bytes *= shape.sizes[i];
    h5_guard_allow(bytes);
    hid_t set = H5Dopen2(file->id, path, file->access);
    if (set < 0)
        return error_set(err, STATUS_BAD_DATA, "the file has no dataset %s", path);
    enum status st = check_storage(set, path, err);
    if (st == STATUS_OK)
        st = check_shape(set, path, shape, err);
    if (st == STATUS_OK &&
        H5Dread(set, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0)
        st = error_set(err, STATUS_BAD_DATA, "%s is damaged", path);
    H5Dclose(set);
    return st;
}
