#include "common/storage/remote/store.h"

#include <string.h>

#include "common/storage/remote/hdfs/hdfs.h"
#include "common/storage/remote/s3/s3.h"

static const struct {
    const char *scheme;
    const struct store *store;
} stores[] = {
    {"s3", &s3_store},         {"hdfs", &hdfs_store}, {"webhdfs", &hdfs_store},
    {"swebhdfs", &hdfs_store}, {NULL, NULL},
};

enum status store_find(const struct url *url, const struct store **out, struct error *err)
{
    for (size_t i = 0; stores[i].scheme; i++) {
        if (strcmp(stores[i].scheme, url->scheme) == 0) {
            *out = stores[i].store;
            return STATUS_OK;
        }
    }
    error_format(err, STATUS_INVALID, "%s: the scheme '%s' is not supported; use a path, file:///",
                 url->text, url->scheme);
    for (size_t i = 0; stores[i].scheme; i++)
        error_append(err, "%s %s://", stores[i + 1].scheme ? "," : " or", stores[i].scheme);
    return STATUS_INVALID;
}
