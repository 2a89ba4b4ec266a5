/* file_group.h: clears many tables with two jobs, where looking at each takes two apiece.
 * It gives no reasons: the files of a group that fails must be checked one by one. */
#pragma once

#include "trainer/setup/binding.h"

enum {
    FILE_GROUP_MAX = 64 /* a sample's first step holds the schemas of so many */
};

/* Whether every file fits the binding, and reads as the options' fields: all through with
 * --check_file, and otherwise as far as its length. Any thread may call it. */
bool file_group_is_sound(const struct settings *settings, const struct binding *binding,
                         struct millrace_options options, const char *const *files, size_t count);
