#include "worker/engine/ops/read_file.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "common/array/budget.h"
#include "common/base/alloc.h"
#include "common/net/access_log.h"
#include "worker/engine/ops/operands.h"

enum status file_access_open(const struct file_access *access, const char *path, struct file **out,
                             struct error *err)
{
    enum status st = file_open(path, access->roots, out, err);
    if (st == STATUS_OK && access->caller.port)
        access_log_opened_file(&access->caller, path);
    return st;
}

void file_access_blame(const struct file_access *access, struct span content, struct error *err)
{
    if (access && access->last_path[0] &&
        access->last_hash == XXH3_64bits(content.data, content.size))
        error_prefix(err, "%s", access->last_path);
}

static enum status read_content(struct file_access *access, struct file *file, struct tensor *out,
                                struct error *err)
{
    uint64_t size = file_info(file).size;
    if (size > access->bytes_max)
        return error_set(err, STATUS_LIMIT,
                         "%s is past the limit of %" PRIu64 " MiB; --max_record_mb raises it",
                         file_path(file), access->bytes_max >> 20);
    if (budget_check(size, err) != STATUS_OK)
        return error_status(err);

    uint8_t *content = alloc_bytes(size);
    size_t got = 0;
    enum status st = size ? file_read_at(file, 0, content, size, &got, err) : STATUS_OK;
    if (st == STATUS_OK && got < size)
        st = error_set(err, STATUS_CHANGED, "%s shrank as it was read", file_path(file));
    if (st == STATUS_OK) {
        access->last_hash = XXH3_64bits(content, size);
        st = tensor_create_strings(&(struct tensor_shape){0}, &(struct span){content, size}, out,
                                   err);
    }
    free(content);
    return st;
}

static enum status run(const struct op_call *call, struct error *err)
{
    struct file_access *access = call->context->files;
    if (call->inputs->type != DTYPE_STRING)
        return operand_refuse_type(call->inputs, err);
    if (operand_check_rank(call, 0, RANKS_SCALAR, err) != STATUS_OK)
        return error_status(err);
    if (!access)
        return error_set(err, STATUS_UNSUPPORTED,
                         "a file can be read only in a dataset's function");
    struct span name = *(const struct span *)call->inputs->data;
    if (name.size == 0 || name.size >= PATH_MAX || memchr(name.data, '\0', name.size))
        return error_set(err, STATUS_INVALID, "its string of %zu bytes is not a path", name.size);
    memcpy(access->last_path, name.data, name.size);
    access->last_path[name.size] = '\0';

    struct file *file = NULL;
    enum status st = file_access_open(access, access->last_path, &file, err);
    if (st == STATUS_OK)
        st = read_content(access, file, call->outputs, err);
    if (st != STATUS_OK)
        access->last_path[0] = '\0';
    file_close(file);
    return st;
}

const struct op read_file_ops[] = {
    {"ReadFile", "contents", 1, 1, .reads_files = true, .run = run},
    {0},
};
