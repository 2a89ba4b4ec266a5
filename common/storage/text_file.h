/* text_file.h: the lines of a text file, as editors and shells on any system save it. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/base/string_list.h"

enum {
    TEXT_FILE_MB_MAX = 256
};

/* Adds every line as trimmed UTF-8, empty ones too, so that an index gives a line's number. Only a
 * byte order mark picks another encoding. The file may be a pipe or a URL. Errors call it `kind`;
 * STATUS_BAD_DATA means that it is not text. */
MUST_USE enum status text_file_read(const char *path, const char *kind, struct string_list *lines,
                                    struct error *err);

/* Turns no-break spaces, as in lines pasted from a web page, into plain ones. */
void text_plain_spaces(char *text);
/* Without the blanks around it, the invisible ones included. */
struct span text_trim(struct span text);
