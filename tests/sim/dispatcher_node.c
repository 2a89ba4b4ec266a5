#include "tests/sim/dispatcher_node.h"

#include <string.h>

#include "common/base/alloc.h"
#include "common/storage/fingerprint.h"
#include "dispatcher/service.h"
#include "tests/sim/timeline.h"

#define PATH_START "/data/part-"

enum {
    TICK_MS = 200
};

static uint32_t file_count;
static const uint64_t *file_sizes;

/* The linker's --wrap puts these two in the place of those that read the disk. */
enum status list_files(const struct string_list *patterns, const struct data_roots *roots,
                       struct manifest *out, struct error *err) __asm__("__wrap_data_set_list");
enum status fingerprint_files(struct manifest *manifest, const struct data_roots *roots,
                              struct listing_id wanted, struct listing_id *out, bool *is_as_wanted,
                              struct error *err) __asm__("__wrap_fingerprint_job");

enum status list_files(const struct string_list *patterns, const struct data_roots *roots,
                       struct manifest *out, struct error *err)
{
    (void)patterns, (void)roots, (void)err;
    *out = (struct manifest){ALLOC_ARRAY(struct manifest_file, file_count), file_count};
    for (uint32_t i = 0; i < file_count; i++)
        out->files[i] = (struct manifest_file){alloc_format(PATH_START "%06u", i),
                                               {.size = file_sizes ? file_sizes[i] : 1}};
    return STATUS_OK;
}

enum status fingerprint_files(struct manifest *manifest, const struct data_roots *roots,
                              struct listing_id wanted, struct listing_id *out, bool *is_as_wanted,
                              struct error *err)
{
    (void)roots, (void)err;
    *out = (struct listing_id){manifest->count, (uint32_t)manifest->count, FINGERPRINT_DISK};
    *is_as_wanted = listing_id_equal(*out, wanted);
    return STATUS_OK;
}

uint32_t dispatcher_node_shard_of(const char *path)
{
    return (uint32_t)strtoul(path + strlen(PATH_START), NULL, 10);
}

void dispatcher_node_init(struct dispatcher_node *dispatcher, uint32_t shard_count,
                          const uint64_t *sizes)
{
    *dispatcher = (struct dispatcher_node){0};
    net_add(&dispatcher->node, DISPATCHER_ADDRESS);
    file_count = shard_count;
    file_sizes = sizes;
}

static void tick(void *context)
{
    struct dispatcher_node *dispatcher = context;
    dispatcher->ticking = dispatcher->service;
    if (!dispatcher->ticking)
        return;
    int64_t began_ns = timeline_real_ns();
    if (!dispatcher->node.frozen)
        service_tick(dispatcher->service);
    dispatcher->node.serving_ns += timeline_real_ns() - began_ns;
    timeline_after(TICK_MS, tick, dispatcher);
}

void dispatcher_node_start(struct dispatcher_node *dispatcher)
{
    if (dispatcher->service)
        return;
    struct error err;
    dispatcher->node.alive = true;
    net_act_as(&dispatcher->node);
    enum status st = service_start(&(struct service_settings){0}, &dispatcher->service, &err);
    ASSERT(st == STATUS_OK);
    if (!dispatcher->ticking)
        tick(dispatcher);
}

void dispatcher_node_kill(struct dispatcher_node *dispatcher)
{
    net_kill(&dispatcher->node);
    service_stop(dispatcher->service);
    dispatcher->service = NULL;
}
