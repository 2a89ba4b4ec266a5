#include "trainer/export/keras_weights.h"

#include <hdf5.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "trainer/export/stage_names.h"

/* HDF5 reads any file of this name even to make one in memory, so it is one that cannot exist. */
#define NO_PATH "/dev/null/model.weights.h5"

enum {
    GROWTH_BYTES = 1 << 20
};

/* Keras numbers the layers of a class in the order of `model.layers`: those furthest from the
 * output first, and otherwise as a depth-first walk from the output meets them. */
struct place {
    size_t depth, visit; /* visits count from 1 */
};

static void walk(const struct outline *outline, struct place *places)
{
    size_t *pending = ALLOC_ARRAY(size_t, outline->count * LAYER_SOURCES_MAX), count = 0;
    pending[count++] = outline->count - 1;
    for (size_t visits = 0; count > 0;) {
        size_t index = pending[--count];
        if (places[index].visit)
            continue;
        places[index].visit = ++visits;
        const struct layer *layer = &outline->stages[index].layer;
        for (size_t i = layer->source_count; i-- > 0;)
            pending[count++] = layer->sources[i];
    }
    free(pending);
}

/* By stage. The caller frees them. */
static struct place *find_places(const struct outline *outline)
{
    struct place *places = ALLOC_ARRAY(struct place, outline->count);
    for (size_t index = outline->count; index-- > 0;) {
        const struct layer *layer = &outline->stages[index].layer;
        for (size_t i = 0; i < layer->source_count; i++) {
            struct place *source = &places[layer->sources[i]];
            source->depth = max_u64(source->depth, places[index].depth + 1);
        }
    }
    walk(outline, places);
    return places;
}

static size_t count_earlier(const struct outline *outline, const struct place *places, size_t index)
{
    const char *class = stage_class(&outline->stages[index]).key;
    struct place own = places[index];
    size_t earlier = 0;
    for (size_t i = 0; i < outline->count; i++)
        if (strcmp(stage_class(&outline->stages[i]).key, class) == 0)
            earlier += places[i].depth == own.depth ? places[i].visit < own.visit
                                                    : places[i].depth > own.depth;
    return earlier;
}

/* A failed call gives a negative id, and a call that is given one fails in turn. So only the last
 * call of a chain is checked. */
static bool put_weights(hid_t file, const char *key, int number, const struct weights *weights)
{
    char path[64];
    snprintf(path, sizeof path, "layers/%s/vars/%d", key, number);
    hsize_t sizes[DIMENSIONS_MAX];
    for (size_t i = 0; i < weights->dimensions.count; i++)
        sizes[i] = (hsize_t)weights->dimensions.sizes[i];

    hid_t space = H5Screate_simple((int)weights->dimensions.count, sizes, NULL);
    hid_t linking = H5Pcreate(H5P_LINK_CREATE), creating = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_create_intermediate_group(linking, true);
    H5Pset_obj_track_times(creating, false);
    hid_t set = H5Dcreate2(file, path, H5T_IEEE_F32LE, space, linking, creating, H5P_DEFAULT);
    bool written =
        H5Dwrite(set, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, weights->values) >= 0;
    bool closed = H5Dclose(set) >= 0;
    H5Pclose(creating);
    H5Pclose(linking);
    H5Sclose(space);
    return written && closed;
}

static bool put_stage(hid_t file, const struct stage *stage, size_t earlier)
{
    char key[sizeof stage->key];
    stage_names_key(stage, earlier, key, sizeof key);
    int number = 0;
    for (enum weight_role role = 0; role < WEIGHT_ROLES; role++)
        if (stage->weights[role].values && !put_weights(file, key, number++, &stage->weights[role]))
            return false;
    return true;
}

static bool put_stages(hid_t file, const struct outline *outline)
{
    struct place *places = find_places(outline);
    bool written = true;
    for (size_t i = 0; i < outline->count && written; i++)
        written = put_stage(file, &outline->stages[i], count_earlier(outline, places, i));
    free(places);
    return written;
}

static bool copy_image(hid_t file, struct bytes *out)
{
    ssize_t size = H5Fflush(file, H5F_SCOPE_LOCAL) < 0 ? -1 : H5Fget_file_image(file, NULL, 0);
    return size > 0 &&
           H5Fget_file_image(file, bytes_extend(out, (size_t)size), (size_t)size) == size;
}

enum status keras_weights_encode(const struct outline *outline, struct bytes *out,
                                 struct error *err)
{
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_core(access, GROWTH_BYTES, false);
    hid_t file = H5Fcreate(NO_PATH, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    bool encoded = put_stages(file, outline) && copy_image(file, out);
    H5Fclose(file);
    H5Pclose(access);
    if (!encoded)
        return error_set(err, STATUS_IO, "HDF5 could not lay out the weights in memory");
    return STATUS_OK;
}
