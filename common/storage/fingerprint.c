#include "common/storage/fingerprint.h"

#include <string.h>
#include <xxhash.h>

#include "common/base/minmax.h"
#include "common/base/parallel.h"
#include "common/storage/remote/remote.h"

enum {
    SAMPLED_FILES_MAX = 16
};

/* The paths are sorted, so what the first and the last share, all do. */
static size_t shared_folder_length(const struct manifest *manifest)
{
    const char *first = manifest->files[0].path, *last = manifest->files[manifest->count - 1].path;
    size_t length = 0;
    for (size_t i = 0; first[i] && first[i] == last[i]; i++)
        if (first[i] == '/')
            length = i + 1;
    return length;
}

static uint64_t hash_number(uint64_t hash, uint64_t number)
{
    return XXH64(&number, sizeof number, hash);
}

struct sampling {
    const struct manifest *manifest;
    const struct data_roots *roots;
    size_t count;
    uint64_t samples[SAMPLED_FILES_MAX];
};

static enum status sample_one(void *context, size_t index, struct error *err)
{
    struct sampling *sampling = context;
    const struct manifest *manifest = sampling->manifest;
    const char *path = manifest->files[index * manifest->count / sampling->count].path;
    struct file *file = NULL;
    enum status st = file_open(path, sampling->roots, &file, err);
    if (st == STATUS_OK)
        st = file_sample(file, &sampling->samples[index], err);
    file_close(file);
    return st;
}

enum status manifest_fingerprint(const struct manifest *manifest, const struct data_roots *roots,
                                 uint64_t *fingerprint, struct error *err)
{
    uint64_t hash = manifest->count;
    size_t shared = manifest->count ? shared_folder_length(manifest) : 0;
    for (size_t i = 0; i < manifest->count; i++) {
        const char *name = manifest->files[i].path + shared;
        hash = hash_number(XXH64(name, strlen(name), hash), manifest->files[i].info.size);
    }
    struct sampling sampling = {manifest, roots,
                                .count = min_u64(manifest->count, SAMPLED_FILES_MAX)};
    bool remote = manifest->count && remote_is_url(manifest->files[manifest->count - 1].path);
    size_t threads = remote ? PARALLEL_THREADS_MAX : 1;
    enum status st = parallel_each(sampling.count, threads, sample_one, &sampling, err);
    if (st != STATUS_OK)
        return st;
    for (size_t i = 0; i < sampling.count; i++)
        hash = hash_number(hash, sampling.samples[i]);
    *fingerprint = hash;
    return STATUS_OK;
}
