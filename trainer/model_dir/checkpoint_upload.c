#include "trainer/model_dir/checkpoint_upload.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "common/storage/location.h"
#include "trainer/checkpoint/store.h"

/* Both lists have the newest first. */
static const char *find_wanted(const struct string_list *local, const struct string_list *remote,
                               size_t keep)
{
    size_t newer = 0; /* of the remote ones */
    for (size_t i = 0; i < local->count; i++) {
        const char *prefix = local->items[i];
        while (newer < remote->count && store_compare(remote->items[newer], prefix) < 0)
            newer++;
        if (keep > 0 && newer >= keep)
            return NULL;
        if (newer == remote->count || store_compare(remote->items[newer], prefix) != 0)
            return prefix;
    }
    return NULL;
}

enum status checkpoint_upload_choose(const struct checkpoint_upload *upload, char **prefix,
                                     struct error *err)
{
    struct string_list local = {0}, remote = {0};
    enum status st = store_list(upload->url, &remote, err);
    if (st == STATUS_OK)
        st = store_list(upload->folder, &local, err);
    const char *wanted = st == STATUS_OK ? find_wanted(&local, &remote, upload->keep) : NULL;
    if (wanted)
        *prefix = alloc_string(wanted);
    string_list_free(&remote);
    string_list_free(&local);
    return st;
}

static enum status open_part(const char *prefix, const char *suffix, int *fd, struct error *err)
{
    char *path = alloc_format("%s%s", prefix, suffix);
    *fd = open(path, O_RDONLY | O_CLOEXEC);
    enum status st = *fd >= 0 ? STATUS_OK : error_from_errno(err, errno, "open %s", path);
    free(path);
    return st;
}

static enum status send_part(const struct checkpoint_upload *upload, const char *prefix,
                             const char *suffix, int fd, struct error *err)
{
    char *url = alloc_format("%s/%s%s", upload->url, basename(prefix), suffix);
    enum status st = location_upload(fd, url, err);
    free(url);
    return st;
}

/* Both files are opened first. Otherwise a run that saves faster than it uploads would prune every
 * checkpoint before its index had gone. */
enum status checkpoint_upload_send(struct checkpoint_upload *upload, const char *prefix,
                                   struct error *err)
{
    int data = -1, index = -1;
    enum status data_opened = open_part(prefix, BUNDLE_DATA_SUFFIX, &data, err);
    enum status st = open_part(prefix, BUNDLE_INDEX_SUFFIX, &index, err);
    bool pruned = st == STATUS_NOT_FOUND;
    upload->unsettled = true;
    if (st == STATUS_OK)
        st = data_opened;
    if (st == STATUS_OK)
        st = send_part(upload, prefix, BUNDLE_DATA_SUFFIX, data, err);
    if (st == STATUS_OK)
        st = send_part(upload, prefix, BUNDLE_INDEX_SUFFIX, index, err);
    if (data >= 0)
        close(data);
    if (index >= 0)
        close(index);
    return pruned ? STATUS_OK : st;
}

enum status checkpoint_upload_settle(struct checkpoint_upload *upload, struct error *err)
{
    if (!upload->unsettled)
        return STATUS_OK;
    struct string_list remote = {0};
    enum status st = store_list(upload->url, &remote, err);
    if (st == STATUS_OK && remote.count > 0)
        st = store_mark_newest(upload->url, remote.items[0], err);
    string_list_free(&remote);
    if (st != STATUS_OK)
        return st;
    upload->unsettled =
        upload->keep > 0 && store_prune(upload->url, upload->keep, err) != STATUS_OK;
    if (upload->unsettled && !upload->warned)
        log_warning("old checkpoints stay for now: %s", err->message);
    upload->warned = upload->unsettled;
    return STATUS_OK;
}
