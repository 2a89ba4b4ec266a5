/* cgroup.h: the control groups that hold this process, in either version. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/string_list.h"

/* Adds the folder of each group that may limit `controller`: the process's own, and those above. */
void cgroup_folders(const char *controller, struct string_list *folders);

/* The number after `key` at the start of a line of the file, or with a key of "" its first. False
 * if there is none, as for "max" or -1. Files in /proc have the same form. */
bool cgroup_read(const char *folder, const char *file, const char *key, uint64_t *value);
/* The second number of the file. */
bool cgroup_read_second(const char *folder, const char *file, uint64_t *value);
