#include "common/storage/path.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/compare.h"
#include "common/storage/remote/url.h"

enum {
    SYMLINKS_MAX = 40 /* as the kernel has it */
};

char *path_join(const char *folder, const char *name, size_t length)
{
    size_t used = strlen(folder);
    char *path = alloc_bytes(used + length + 2);
    memcpy(path, folder, used + 1);
    if (used == 0 || folder[used - 1] != '/')
        path[used++] = '/';
    memcpy(path + used, name, length);
    path[used + length] = '\0';
    return path;
}

/* False at the top, which is /, SCHEME://AUTHORITY or SCHEME:///. */
static bool cut_last_name(char *path)
{
    char *start = url_has_scheme(path) ? strchr(path, '/') + 2 : path;
    char *slash = strrchr(start, '/');
    if (!slash || (slash == start && !slash[1]))
        return false;
    slash[slash == start] = '\0';
    return true;
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_parent(const char *path)
{
    if (!strchr(path, '/'))
        return alloc_string(".");
    char *parent = alloc_string(path);
    cut_last_name(parent);
    return parent;
}

enum status path_absolute(const char *path, char **out, struct error *err)
{
    char folder[PATH_MAX];
    if (path[0] != '/' && !getcwd(folder, sizeof folder))
        return error_from_errno(err, errno, "%s: find the working directory", path);
    *out = path[0] == '/' ? alloc_string(path) : path_join(folder, path, strlen(path));
    return STATUS_OK;
}

static void replace(char **text, char *with)
{
    free(*text);
    *text = with;
}

char *path_resolve(const char *path)
{
    char *resolved = alloc_string("/"), *pending = alloc_string(path);
    const char *rest = pending;
    for (int links = 0; *(rest += strspn(rest, "/")) && strlen(resolved) < PATH_MAX;) {
        const char *name = rest;
        size_t length = strcspn(name, "/");
        rest += length;
        if (length <= 2 && strspn(name, ".") == length) {
            if (length == 2)
                cut_last_name(resolved);
            continue;
        }
        replace(&resolved, path_join(resolved, name, length));
        char target[PATH_MAX];
        ssize_t size = readlink(resolved, target, sizeof target);
        if (size <= 0 || ++links > SYMLINKS_MAX)
            continue;
        cut_last_name(resolved);
        if (target[0] == '/')
            resolved[1] = '\0';
        replace(&pending, alloc_format("%.*s%s", (int)size, target, rest));
        rest = pending;
    }
    free(pending);
    return resolved;
}

bool path_exists(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0;
}

void path_list_sort(struct string_list *paths)
{
    if (paths->count == 0)
        return;
    qsort(paths->items, paths->count, sizeof(char *), compare_text);
    size_t kept = 1;
    for (size_t i = 1; i < paths->count; i++) {
        if (strcmp(paths->items[i], paths->items[kept - 1]) == 0)
            free(paths->items[i]);
        else
            paths->items[kept++] = paths->items[i];
    }
    paths->items[kept] = NULL;
    paths->count = kept;
}

const char *path_list_below(const struct string_list *paths, const char *path)
{
    char *above = alloc_string(path);
    bool found = false;
    for (bool more = paths->count > 0; more; more = !found && cut_last_name(above))
        found = bsearch(&above, paths->items, paths->count, sizeof(char *), compare_text);
    const char *below = path + strlen(above);
    free(above);
    return found ? below + strspn(below, "/") : NULL;
}

bool path_is_hidden(const char *path)
{
    return path[0] == '.' || strstr(path, "/.");
}
