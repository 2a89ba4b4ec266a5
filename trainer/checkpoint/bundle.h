/* bundle.h: named tensors, laid out as TensorFlow's two checkpoint files. Zeroed, it is empty.
 * The data file is the tensors' bytes; the index has each one's place, shape and CRC. */
#pragma once

#include "common/array/dtype.h"
#include "common/base/bytes.h"
#include "common/base/error.h"
#include "trainer/model/weight_shape.h"

#define BUNDLE_INDEX_SUFFIX ".index"
#define BUNDLE_DATA_SUFFIX ".data-00000-of-00001"

struct bundle_tensor {
    char *key;
    enum dtype dtype;
    struct weight_shape shape; /* not read back from an index */
    uint64_t offset, size;     /* in bytes */
    uint32_t crc;
};

struct bundle {
    struct bundle_tensor *tensors;
    size_t count, capacity;
    struct bytes index, data; /* the files' content */
};

void bundle_add(struct bundle *bundle, const char *key, enum dtype dtype, struct weight_shape shape,
                const void *values);
/* Fills bundle->index from the tensors. */
void bundle_seal(struct bundle *bundle);

/* Fills the tensors from bundle->index. */
MUST_USE enum status bundle_read_index(struct bundle *bundle, struct error *err);
/* After that, checks bundle->data against them. */
MUST_USE enum status bundle_check_data(const struct bundle *bundle, struct error *err);

/* NULL if there is none with that key and type. */
const struct bundle_tensor *bundle_find(const struct bundle *bundle, const char *key,
                                        enum dtype dtype);

void bundle_free(struct bundle *bundle);

/* They may be unaligned. */
static inline struct span bundle_values(const struct bundle *bundle,
                                        const struct bundle_tensor *tensor)
{
    return (struct span){bundle->data.data + tensor->offset, tensor->size};
}
