#include "common/order/run_store.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/compare.h"

/* With a rank, for each that has come. Its value is that rank's world size. */
#define KEY_ADMITTED "admitted/"

enum {
    SHORT_TEXT_BYTES = 32
};

static const char *value_of(const char *entry)
{
    return entry + strlen(entry) + 1;
}

static size_t size_of(const char *entry)
{
    return strlen(entry) + strlen(value_of(entry)) + 2;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

const char *run_store_share(struct run_store *store, const char *key, const char *value)
{
    const char *const *found = tfind(key, &store->tree, compare_keys);
    if (found || !*value)
        return found ? value_of(*found) : "";
    char *entry = alloc_format("%s%c%s", key, '\0', value);
    string_list_adopt(&store->entries, entry);
    store->bytes += size_of(entry);
    return tsearch(entry, &store->tree, compare_keys) ? value_of(entry) : "";
}

static bool awaits(struct run_store *store, uint32_t rank)
{
    unsigned long admitted = 0, world_size = 0;
    for (size_t i = 0; i < store->entries.count; i++) {
        const char *entry = store->entries.items[i];
        if (starts_with(entry, KEY_ADMITTED) && admitted++ == 0)
            world_size = strtoul(value_of(entry), NULL, 10);
    }
    char key[SHORT_TEXT_BYTES];
    snprintf(key, sizeof key, KEY_ADMITTED "%u", rank);
    return admitted < world_size && !*run_store_share(store, key, "") &&
           *run_store_share(store, RUN_KEY_FINISHED, "") &&
           !*run_store_share(store, RUN_KEY_FAILURE, "");
}

void run_store_resume(struct run_store *store, uint32_t rank, int64_t idle_ms)
{
    struct run_store next = {0};
    size_t count = idle_ms < RUN_PAUSE_MAX_MS && awaits(store, rank) ? store->entries.count : 0;
    for (size_t i = 0; i < count; i++)
        if (!starts_with(store->entries.items[i], RUN_KEY_CLAIM))
            run_store_share(&next, store->entries.items[i], value_of(store->entries.items[i]));
    run_store_free(store);
    *store = next;
}

void run_store_admit(struct run_store *store, uint32_t rank, uint32_t world_size)
{
    char key[SHORT_TEXT_BYTES], value[SHORT_TEXT_BYTES];
    snprintf(key, sizeof key, KEY_ADMITTED "%u", rank);
    snprintf(value, sizeof value, "%u", world_size);
    run_store_share(store, key, value);
}

void run_store_encode(const struct run_store *store, struct bytes *out)
{
    for (size_t i = 0; i < store->entries.count; i++)
        bytes_append(out, store->entries.items[i], size_of(store->entries.items[i]));
}

/* NULL if it has no end. */
static const char *take_text(struct span *rest)
{
    const uint8_t *start = rest->data, *end = rest->size ? memchr(start, '\0', rest->size) : NULL;
    if (!end)
        return NULL;
    *rest = (struct span){end + 1, rest->size - (size_t)(end + 1 - start)};
    return (const char *)start;
}

void run_store_decode(struct run_store *store, struct span encoded)
{
    for (const char *key, *value; (key = take_text(&encoded)) && (value = take_text(&encoded));)
        run_store_share(store, key, value);
}

static void keep(void *entry)
{
    (void)entry;
}

void run_store_free(struct run_store *store)
{
    tdestroy(store->tree, keep);
    string_list_free(&store->entries);
    *store = (struct run_store){0};
}
