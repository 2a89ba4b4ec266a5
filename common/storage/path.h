/* path.h: local file names, and for path_join, path_parent and the lists, plain URLs too.
 * The caller frees each string returned. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"
#include "common/base/string_list.h"

/* `name` is `length` bytes, and need not end there. */
char *path_join(const char *folder, const char *name, size_t length);

/* What follows the last slash. It points into `path`. */
const char *path_name(const char *path);

/* "." for a bare name. */
char *path_parent(const char *path);

MUST_USE enum status path_absolute(const char *path, char **out, struct error *err);

/* An absolute path without its symlinks, `.` and `..`. Unlike realpath it goes on past what is
 * missing or unreadable, so a verdict on the result does not tell what exists. */
char *path_resolve(const char *path);

/* True for a dangling symlink too. */
bool path_exists(const char *path);

/* Sorts by bytes and drops repeats. */
void path_list_sort(struct string_list *paths);

/* The part of the absolute `path` below the nearest folder that is in a list sorted by
 * path_list_sort: "" if the path itself is there, and NULL if nothing above it is. */
const char *path_list_below(const struct string_list *paths, const char *path);

/* Whether one of its names starts with a dot. */
bool path_is_hidden(const char *path);
