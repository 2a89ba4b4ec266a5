#include "common/daemon/http_library.h"

#include "common/base/shared_library.h"

enum status http_library_load(struct http_library *library, struct error *err)
{
    const struct shared_function functions[] = {
#define ENTRY(name) {#name, &library->name},
        HTTP_LIBRARY_FUNCTIONS(ENTRY)};
    return shared_library_load("libmicrohttpd.so.12", "libmicrohttpd12", functions,
                               COUNT_OF(functions), err);
}
