#include "common/storage/list_file.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/storage/path.h"
#include "common/storage/text_file.h"

#define BLANKS " \t"

/* As with globs, what exists as written is a name. So no file is lost for its #. */
static bool names_a_file(const char *line, const char *list_path)
{
    char *folder = path_parent(list_path), *beside = path_join(folder, line, strlen(line));
    bool exists = path_exists(line) || path_exists(beside);
    free(beside);
    free(folder);
    return exists;
}

/* A comment starts the line, or is a # between blanks: `take #2` is a name. */
static size_t length_before_comment(const char *line)
{
    const char *at = strchr(line, '#');
    while (at && at > line && !(strchr(BLANKS, at[-1]) && strchr(BLANKS, at[1])))
        at = strchr(at + 1, '#');
    return at ? (size_t)(at - line) : strlen(line);
}

static struct span entry_of(const char *line, const char *list_path)
{
    for (const char *at = line; (*line == '"' || *line == '\'') && (at = strchr(at + 1, *line));) {
        char after = at[1 + strspn(at + 1, BLANKS)];
        if (after == '\0' || after == '#')
            return (struct span){(const uint8_t *)line + 1, (size_t)(at - line - 1)};
    }
    size_t length = length_before_comment(line);
    if (line[length] && names_a_file(line, list_path))
        length = strlen(line);
    return text_trim((struct span){(const uint8_t *)line, length});
}

enum status list_file_read(const char *path, struct string_list *entries, struct error *err)
{
    struct string_list lines = {0};
    enum status st = text_file_read(path, "list", &lines, err);
    if (st == STATUS_BAD_DATA)
        error_append(err, "; @ is for a file of paths, one a line");
    for (size_t i = 0; i < lines.count; i++) {
        struct span entry = entry_of(lines.items[i], path);
        if (entry.size)
            string_list_adopt(entries, alloc_format("%.*s", (int)entry.size, entry.data));
    }
    string_list_free(&lines);
    return st;
}
