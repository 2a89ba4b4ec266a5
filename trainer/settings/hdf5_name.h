/* hdf5_name.h: a guess from a file's name, where the trainer cannot yet ask the tier. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <strings.h>

static inline bool hdf5_name_is_usual(const char *path)
{
    const char *ending = strrchr(path, '.');
    return ending && (strcasecmp(ending, ".h5") == 0 || strcasecmp(ending, ".hdf5") == 0 ||
                      strcasecmp(ending, ".hdf") == 0);
}
