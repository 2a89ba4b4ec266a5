#include "common/base/cgroup.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"

#define MOUNT "/sys/fs/cgroup"

/* A container may have its own group mounted as the top, and the folders between do not exist. */
static void add_with_parents(const char *mount, char *group, struct string_list *folders)
{
    for (char *slash; (slash = strrchr(group, '/')); *slash = '\0')
        if (slash[1])
            string_list_adopt(folders, alloc_format("%s%s", mount, group));
    string_list_add(folders, mount);
}

static bool has_controller(char *controllers, const char *wanted)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ","), wanted) == 0)
            return true;
    return false;
}

void cgroup_folders(const char *controller, struct string_list *folders)
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return;
    char *own_mount = alloc_format(MOUNT "/%s", controller);
    /* "ID:CONTROLLERS:GROUP", with no controllers in version 2. */
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        char *group = line + strcspn(line, ":");
        group += *group == ':';
        char *controllers = strsep(&group, ":");
        bool is_unified = !*controllers;
        if (group && (is_unified || has_controller(controllers, controller)))
            add_with_parents(is_unified ? MOUNT : own_mount, group, folders);
    }
    free(own_mount);
    fclose(file);
}

static bool read_word(const char *folder, const char *name, const char *key, int skipped,
                      uint64_t *value)
{
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/%s", folder, name);
    FILE *file = fopen(line, "re");
    if (!file)
        return false;
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    if (!found)
        return false;
    const char *word = line + strlen(key);
    for (word += strspn(word, " \t"); skipped-- > 0; word += strspn(word, " \t"))
        word += strcspn(word, " \t");
    if (!isdigit((unsigned char)*word))
        return false;
    *value = strtoull(word, NULL, 10);
    return true;
}

bool cgroup_read(const char *folder, const char *file, const char *key, uint64_t *value)
{
    return read_word(folder, file, key, 0, value);
}

bool cgroup_read_second(const char *folder, const char *file, uint64_t *value)
{
    return read_word(folder, file, "", 1, value);
}
