/* list_file.h: a text file of paths, one a line, as editors and shells on any system save it. */
#pragma once

#include "common/base/error.h"
#include "common/base/string_list.h"

/* Adds the entries, without comments and the spaces and quotes around them. The file may be a
 * pipe. */
MUST_USE enum status list_file_read(const char *path, struct string_list *entries,
                                    struct error *err);
