#include "common/array/dtype.h"

#include "common/base/error.h"

static const struct {
    size_t size;
    const char *name;
} dtypes[] = {
    [DTYPE_FLOAT32] = {4, "float32"}, [DTYPE_FLOAT64] = {8, "float64"},
    [DTYPE_INT32] = {4, "int32"},     [DTYPE_UINT8] = {1, "uint8"},
    [DTYPE_INT16] = {2, "int16"},     [DTYPE_INT8] = {1, "int8"},
    [DTYPE_INT64] = {8, "int64"},     [DTYPE_UINT16] = {2, "uint16"},
};

size_t dtype_size(enum dtype dtype)
{
    return (size_t)dtype < COUNT_OF(dtypes) ? dtypes[dtype].size : 0;
}

const char *dtype_name(enum dtype dtype)
{
    return dtype_size(dtype) ? dtypes[dtype].name : "unknown";
}
