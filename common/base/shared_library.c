#include "common/base/shared_library.h"

#include <dlfcn.h>

enum status shared_library_load(const char *name, const char *package,
                                const struct shared_function *functions, size_t count,
                                struct error *err)
{
    void *handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return error_set(err, STATUS_NOT_FOUND, "%s; Debian has it in %s", dlerror(), package);
    for (size_t i = 0; i < count; i++) {
        void *function = dlsym(handle, functions[i].name);
        if (!function)
            return error_set(err, STATUS_NOT_FOUND, "%s was built without %s", name,
                             functions[i].name);
        *(void **)functions[i].pointer = function;
    }
    return STATUS_OK;
}
