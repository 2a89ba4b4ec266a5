#include "dispatcher/tensorflow/registry.h"

#include <string.h>

#include "common/base/alloc.h"

void registry_init(struct registry *registry)
{
    *registry = (struct registry){0};
    list_init(&registry->datasets);
}

static void destroy(struct registered *dataset)
{
    rpc_packed_destroy(dataset->graph);
    bytes_free(&dataset->element_spec);
    free(dataset->id);
    free(dataset->data);
    free(dataset);
}

static void forget(struct registry *registry, struct registered *dataset)
{
    list_remove(&dataset->link);
    registry->count--;
    registry->bytes -= dataset->bytes;
    destroy(dataset);
}

void registry_free(struct registry *registry)
{
    LIST_EACH (link, &registry->datasets)
        forget(registry, LIST_ITEM(link, struct registered, link));
}

enum status registry_find(struct registry *registry, const char *id, struct registered **out,
                          struct error *err)
{
    LIST_EACH (link, &registry->datasets) {
        if (strcmp(LIST_ITEM(link, struct registered, link)->id, id) == 0) {
            list_move_last(&registry->datasets, link);
            *out = LIST_ITEM(link, struct registered, link);
            return STATUS_OK;
        }
    }
    return error_set(err, STATUS_NOT_FOUND,
                     "no dataset is registered as '%.200s'; a dispatcher forgets them when it "
                     "restarts",
                     id);
}

static bool has_room(const struct registry *registry, size_t bytes)
{
    return registry->count < REGISTRY_DATASETS_MAX &&
           registry->bytes + bytes <= (size_t)REGISTRY_MB_MAX << 20;
}

/* A dict's entries are serialized in any order, so this compares how often each byte occurs. */
static bool is_of_same_kind(const struct registered *a, const struct registered *b)
{
    int64_t surplus[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < a->element_spec.size; i++)
        surplus[a->element_spec.data[i]]++;
    for (size_t i = 0; i < b->element_spec.size; i++)
        surplus[b->element_spec.data[i]]--;
    for (size_t i = 0; i < COUNT_OF(surplus); i++)
        if (surplus[i] != 0)
            return false;
    return a->cardinality == b->cardinality;
}

enum status registry_add(struct registry *registry, struct registered *dataset, struct error *err)
{
    struct registered *known;
    enum status st = STATUS_OK;
    if (registry_find(registry, dataset->id, &known, err) == STATUS_OK) {
        if (!is_of_same_kind(known, dataset))
            st =
                error_set(err, STATUS_INVALID,
                          "a dataset of another structure or cardinality is registered as '%.200s'",
                          dataset->id);
        destroy(dataset);
        return st;
    }
    LIST_EACH (link, &registry->datasets)
        if (!has_room(registry, dataset->bytes) &&
            LIST_ITEM(link, struct registered, link)->users == 0)
            forget(registry, LIST_ITEM(link, struct registered, link));
    if (!has_room(registry, dataset->bytes)) {
        destroy(dataset);
        return error_set(err, STATUS_LIMIT, "jobs use at most %d datasets, of %d MiB in all",
                         REGISTRY_DATASETS_MAX, REGISTRY_MB_MAX);
    }
    list_init(&dataset->link);
    list_move_last(&registry->datasets, &dataset->link);
    registry->count++;
    registry->bytes += dataset->bytes;
    return STATUS_OK;
}
