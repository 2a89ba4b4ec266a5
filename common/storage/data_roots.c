#include "common/storage/data_roots.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "common/base/alloc.h"
#include "common/base/bytes.h"
#include "common/storage/path.h"
#include "common/storage/remote/remote.h"

#define SAGEMAKER_INPUT "/opt/ml/input"

struct data_roots {
    struct string_list paths;
    struct bytes text;
};

static enum status add_root(struct data_roots *roots, const char *path, struct error *err)
{
    const char *local = remote_local_path(path);
    char *resolved = local ? realpath(local, NULL) : NULL;
    if (!local && remote_check(path, &resolved, err) != STATUS_OK)
        return error_wrap(err, "--data_root");
    if (!resolved)
        return error_from_errno(err, errno, "--data_root %s", path);
    string_list_adopt(&roots->paths, resolved);
    return STATUS_OK;
}

enum status data_roots_create(const struct string_list *paths, struct data_roots **out,
                              struct error *err)
{
    struct data_roots *roots = ALLOC(struct data_roots);
    size_t given = paths ? paths->count : 0;
    enum status st = given ? STATUS_OK : add_root(roots, ".", err);
    if (st == STATUS_OK && !given && path_exists(SAGEMAKER_INPUT))
        st = add_root(roots, SAGEMAKER_INPUT, err);
    for (size_t i = 0; i < given && st == STATUS_OK; i++)
        st = add_root(roots, paths->items[i], err);
    if (st != STATUS_OK) {
        data_roots_destroy(roots);
        return st;
    }
    path_list_sort(&roots->paths);
    for (size_t i = 0; i < roots->paths.count; i++) {
        bytes_append(&roots->text, ", ", i ? 2 : 0);
        bytes_append(&roots->text, roots->paths.items[i], strlen(roots->paths.items[i]));
    }
    bytes_append(&roots->text, "", 1);
    *out = roots;
    return STATUS_OK;
}

void data_roots_destroy(struct data_roots *roots)
{
    if (!roots)
        return;
    string_list_free(&roots->paths);
    bytes_free(&roots->text);
    free(roots);
}

const char *data_roots_text(const struct data_roots *roots)
{
    return roots ? (const char *)roots->text.data : "/";
}

/* Takes one character, reading %2e, %252e and so on as a dot, and the like for slashes. */
static char take_unescaped(const char **text)
{
    static const char *const codes[] = {"2e.", "2f/", "5c/"};
    char first = *(*text)++;
    const char *code = *text;
    while (first == '%' && strncmp(code, "25", 2) == 0)
        code += 2;
    for (size_t i = 0; first == '%' && i < COUNT_OF(codes); i++) {
        if (strncasecmp(code, codes[i], 2) == 0) {
            *text = code + 2;
            return codes[i][2];
        }
    }
    if (first == '\\')
        return '/';
    return first;
}

/* Such a name is only a name to us, but a gateway that decodes twice would climb by it. */
static bool hides_dot_dot(const char *url)
{
    char *plain = alloc_zeroed(strlen(url) + 2, 1), *out = plain;
    while (*url)
        *out++ = take_unescaped(&url);
    *out = '/';
    bool found = strstr(plain, "/../");
    free(plain);
    return found;
}

static enum status resolve_url(const struct data_roots *roots, const char *url, char **resolved,
                               struct error *err)
{
    char *plain;
    enum status st = remote_check(url, &plain, err);
    if (st != STATUS_OK)
        return st;
    if (roots && (!path_list_covers(&roots->paths, plain) || hides_dot_dot(plain))) {
        free(plain);
        return error_set(err, STATUS_DENIED,
                         "%s: outside every --data_root (%s); give the dispatcher and the workers "
                         "a --data_root that is this URL or a folder above it",
                         url, data_roots_text(roots));
    }
    *resolved = plain;
    return STATUS_OK;
}

enum status data_roots_resolve(const struct data_roots *roots, const char *path, char **resolved,
                               struct error *err)
{
    if (remote_is_url(path))
        return resolve_url(roots, path, resolved, err);
    char *absolute;
    enum status st = path_absolute(remote_local_path(path), &absolute, err);
    if (st != STATUS_OK)
        return st;
    char *real = path_resolve(absolute);
    free(absolute);
    if (roots && !path_list_covers(&roots->paths, real)) {
        free(real);
        return error_set(err, STATUS_DENIED,
                         "%s: outside every --data_root (%s) once symlinks and .. are resolved; "
                         "give the dispatcher and the workers a --data_root that holds it",
                         path, data_roots_text(roots));
    }
    *resolved = real;
    return STATUS_OK;
}

enum status data_roots_check(const struct data_roots *roots, const char *path, struct error *err)
{
    char *resolved = NULL;
    enum status st = roots ? data_roots_resolve(roots, path, &resolved, err) : STATUS_OK;
    free(resolved);
    return st;
}
