#include "trainer/export/weights_file.h"

#include <hdf5.h>

#include "common/base/alloc.h"

/* HDF5 reads any file of this name even to make one in memory, so it is one that cannot exist. */
#define NO_PATH "/dev/null/model.weights.h5"

enum {
    GROWTH_BYTES = 1 << 20
};

/* A failed call gives a negative id, and a call that is given one fails in turn. So only the last
 * call of a chain is checked. */
struct weights_file {
    hid_t id;
    bool has_failed;
};

struct weights_file *weights_file_start(void)
{
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_core(access, GROWTH_BYTES, false);
    struct weights_file *file = ALLOC(struct weights_file);
    file->id = H5Fcreate(NO_PATH, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    H5Pclose(access);

    /* For the model's own variables. It has none, but Keras 3.5 fails without the group. */
    hid_t creating = H5Pcreate(H5P_GROUP_CREATE);
    H5Pset_obj_track_times(creating, false);
    hid_t group = H5Gcreate2(file->id, "vars", H5P_DEFAULT, creating, H5P_DEFAULT);
    file->has_failed = H5Gclose(group) < 0;
    H5Pclose(creating);
    return file;
}

void weights_file_put(struct weights_file *file, const char *path, struct weight_shape shape,
                      const float *values)
{
    hsize_t sizes[WEIGHT_RANK_MAX];
    for (size_t i = 0; i < shape.rank; i++)
        sizes[i] = shape.sizes[i];

    hid_t space = H5Screate_simple((int)shape.rank, sizes, NULL);
    hid_t linking = H5Pcreate(H5P_LINK_CREATE), creating = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_create_intermediate_group(linking, true);
    H5Pset_obj_track_times(creating, false);
    hid_t set = H5Dcreate2(file->id, path, H5T_IEEE_F32LE, space, linking, creating, H5P_DEFAULT);
    file->has_failed |= H5Dwrite(set, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0;
    file->has_failed |= H5Dclose(set) < 0;
    H5Pclose(creating);
    H5Pclose(linking);
    H5Sclose(space);
}

static bool copy_image(hid_t file, struct bytes *out)
{
    ssize_t size = H5Fflush(file, H5F_SCOPE_LOCAL) < 0 ? -1 : H5Fget_file_image(file, NULL, 0);
    return size > 0 &&
           H5Fget_file_image(file, bytes_extend(out, (size_t)size), (size_t)size) == size;
}

enum status weights_file_finish(struct weights_file *file, struct bytes *out, struct error *err)
{
    bool encoded = !file->has_failed && copy_image(file->id, out);
    H5Fclose(file->id);
    free(file);
    if (!encoded)
        return error_set(err, STATUS_IO, "HDF5 could not lay out the weights in memory");
    return STATUS_OK;
}
