/* shared_library.h: a library loaded when it is first wanted, and kept until the process ends. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

struct shared_function {
    const char *name;
    void *pointer; /* to the function pointer that is to be set */
};

/* `package` is the Debian package that errors suggest. */
MUST_USE enum status shared_library_load(const char *name, const char *package,
                                         const struct shared_function *functions, size_t count,
                                         struct error *err);
