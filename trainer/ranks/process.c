#include "trainer/ranks/process.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/error.h"
#include "common/storage/path.h"

#define PARENT_KEY "PPid:"

char *process_link(pid_t pid, const char *name)
{
    char *link = alloc_format("/proc/%d/%s", (int)pid, name), *target = path_resolve(link);
    free(link);
    return target;
}

static bool read_items(pid_t pid, const char *name, char separator, struct string_list *items)
{
    char *path = alloc_format("/proc/%d/%s", (int)pid, name), *item = NULL;
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return false;
    for (size_t capacity = 0; getdelim(&item, &capacity, separator, file) > 0;)
        string_list_add(items, item);
    free(item);
    fclose(file);
    return true;
}

bool process_arguments(pid_t pid, struct string_list *words)
{
    return read_items(pid, "cmdline", '\0', words);
}

static pid_t parent_of(pid_t pid)
{
    struct string_list lines = {0};
    read_items(pid, "status", '\n', &lines);
    pid_t parent = 0;
    for (size_t i = 0; i < lines.count; i++)
        if (strncmp(lines.items[i], PARENT_KEY, strlen(PARENT_KEY)) == 0)
            parent = (pid_t)strtol(lines.items[i] + strlen(PARENT_KEY), NULL, 10);
    string_list_free(&lines);
    return parent;
}

static bool is_mpirun(pid_t pid)
{
    static const char *const names[] = {"orterun", "orted", "prte", "prted"};
    char *program = process_link(pid, "exe");
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        found |= strcmp(basename(program), names[i]) == 0;
    free(program);
    return found;
}

pid_t process_find_mpirun(void)
{
    pid_t ancestor = getppid();
    while (ancestor > 0 && !is_mpirun(ancestor))
        ancestor = parent_of(ancestor);
    return ancestor;
}
