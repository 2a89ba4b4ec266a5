#include "dispatcher/core/catalog.h"

#include <search.h>
#include <string.h>

#include "common/base/alloc.h"

struct catalog {
    void *tree;
    struct list held, spare;
    size_t spare_count, spare_max;
};

/* A catalog_file starts with its manifest_file, so either serves as a key. */
static int compare(const void *left, const void *right)
{
    const struct manifest_file *a = left, *b = right;
    if (a->info.size != b->info.size)
        return a->info.size < b->info.size ? -1 : 1;
    if (a->info.mtime_ns != b->info.mtime_ns)
        return a->info.mtime_ns < b->info.mtime_ns ? -1 : 1;
    if (a->info.inode != b->info.inode)
        return a->info.inode < b->info.inode ? -1 : 1;
    if (a->info.inode && a->info.ctime_ns != b->info.ctime_ns)
        return a->info.ctime_ns < b->info.ctime_ns ? -1 : 1;
    return strcmp(a->path, b->path);
}

static void file_free(void *item)
{
    struct catalog_file *file = item;
    free(file->homes);
    free(file->file.path);
    free(file);
}

struct catalog *catalog_create(size_t spare_max)
{
    struct catalog *catalog = ALLOC(struct catalog);
    list_init(&catalog->held);
    list_init(&catalog->spare);
    catalog->spare_max = spare_max;
    return catalog;
}

void catalog_destroy(struct catalog *catalog)
{
    if (!catalog)
        return;
    tdestroy(catalog->tree, file_free);
    free(catalog);
}

static int64_t length_without_inode(const struct catalog *catalog, struct manifest_file file)
{
    file.info.inode = 0;
    struct catalog_file *const *node = tfind(&file, &catalog->tree, compare);
    return node && file.info.ctime_ns <= (*node)->file.info.ctime_ns ? (*node)->records
                                                                     : CATALOG_UNCOUNTED;
}

struct catalog_file *catalog_hold(struct catalog *catalog, const struct manifest_file *file)
{
    struct catalog_file **node = tsearch(file, &catalog->tree, compare);
    ASSERT(node);
    if (&(*node)->file == file) {
        *node = ALLOC(struct catalog_file);
        (*node)->file = (struct manifest_file){alloc_string(file->path), file->info};
        (*node)->records = CATALOG_UNCOUNTED;
        if (file->info.inode)
            (*node)->records = length_without_inode(catalog, *file);
        list_init(&(*node)->link);
    } else if ((*node)->holders == 0) {
        catalog->spare_count--;
    }
    (*node)->holders++;
    list_move_last(&catalog->held, &(*node)->link);
    return *node;
}

void catalog_release(struct catalog *catalog, struct catalog_file *file)
{
    if (--file->holders > 0)
        return;
    list_move_last(&catalog->spare, &file->link);
    if (++catalog->spare_count <= catalog->spare_max)
        return;
    struct catalog_file *oldest =
        LIST_ITEM(list_take_first(&catalog->spare), struct catalog_file, link);
    catalog->spare_count--;
    tdelete(oldest, &catalog->tree, compare);
    file_free(oldest);
}

bool catalog_set_length(struct catalog *catalog, const struct manifest_file *file, int64_t records)
{
    struct catalog_file *known = catalog_hold(catalog, file);
    bool news = known->records != records;
    known->records = records;
    catalog_release(catalog, known);
    return news;
}

void catalog_each_counted(const struct catalog *catalog,
                          void (*visit)(void *context, const struct catalog_file *file),
                          void *context)
{
    const struct list *lists[] = {&catalog->spare, &catalog->held};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        LIST_EACH (link, lists[i]) {
            const struct catalog_file *file = LIST_ITEM(link, struct catalog_file, link);
            if (file->records != CATALOG_UNCOUNTED)
                visit(context, file);
        }
    }
}
