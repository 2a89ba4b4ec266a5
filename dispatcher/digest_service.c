#include "dispatcher/digest_service.h"

#include <pthread.h>

#include "common/base/alloc.h"
#include "common/base/list.h"
#include "common/storage/digest.h"

enum {
    WAITING_MAX = 1024,
    RANGE_BYTES_MAX = 64 << 20,
};

struct question {
    struct list link;
    struct rpc_call *call;
    struct manifest_file listed;
    struct digest_scope scope;
};

struct digest_service {
    const struct data_roots *roots;
    pthread_mutex_t lock;
    struct list waiting;
    size_t waiting_count, threads;
};

struct digest_service *digest_service_create(const struct data_roots *roots)
{
    struct digest_service *service = ALLOC(struct digest_service);
    service->roots = roots;
    pthread_mutex_init(&service->lock, NULL);
    list_init(&service->waiting);
    return service;
}

void digest_service_destroy(struct digest_service *service)
{
    if (!service)
        return;
    pthread_mutex_destroy(&service->lock);
    free(service);
}

static enum status check_unchanged(struct file *file, struct file_info listed, struct error *err)
{
    bool same = file_has_stamp(file, listed);
    if (!same && listed.digest_depth == DIGEST_NONE) {
        same = digest_is_needless(file, listed);
    } else if (!same && file_info(file).size == listed.size) {
        uint64_t digest;
        if (digest_take_once(file, digest_scope_of(listed.digest_depth), &digest, err) != STATUS_OK)
            return error_status(err);
        same = digest == listed.digest;
    }
    return same ? STATUS_OK
                : error_set(err, STATUS_CHANGED, "%s: the file has changed since the job began",
                            file_path(file));
}

static enum status answer(const struct digest_service *service, const struct question *question,
                          struct error *err)
{
    struct file *file;
    if (file_open_once(question->listed.path, service->roots, &file, err) != STATUS_OK)
        return error_status(err);
    Millrace__File now =
        protocol_file_message(&(struct manifest_file){question->listed.path, file_info(file)});
    Millrace__DigestReply reply = MILLRACE__DIGEST_REPLY__INIT;
    reply.file = &now;
    enum status st = check_unchanged(file, question->listed.info, err);
    if (st == STATUS_OK)
        st = digest_take_once(file, question->scope, &reply.digest, err);
    file_close(file);
    if (st == STATUS_OK)
        rpc_call_reply(question->call, &reply.base);
    return st;
}

/* With the lock, which it lets go of while it reads. */
static void answer_until_none_waits(struct digest_service *service)
{
    service->threads++;
    for (struct list *link; (link = list_take_first(&service->waiting));) {
        struct question *question = LIST_ITEM(link, struct question, link);
        struct error err;
        service->waiting_count--;
        pthread_mutex_unlock(&service->lock);
        if (answer(service, question, &err) != STATUS_OK)
            rpc_call_fail(question->call, &err);
        free(question->listed.path);
        free(question);
        pthread_mutex_lock(&service->lock);
    }
    service->threads--;
}

/* With the lock. */
static enum status add_question(struct digest_service *service, struct rpc_call *call,
                                const Millrace__DigestRequest *request, struct error *err)
{
    struct manifest_file listed;
    if (protocol_file(request->file, &listed, err) != STATUS_OK)
        return error_status(err);
    if (request->size > RANGE_BYTES_MAX)
        return error_set(err, STATUS_LIMIT, "a range has at most %d bytes", RANGE_BYTES_MAX);
    if (service->waiting_count == WAITING_MAX)
        return error_set(err, STATUS_UNAVAILABLE, "it is busy comparing files");
    struct question *question = ALLOC(struct question);
    *question = (struct question){.call = call,
                                  .listed = {alloc_string(listed.path), listed.info},
                                  .scope = {DIGEST_WHOLE, request->offset, request->size}};
    list_init(&question->link);
    list_move_last(&service->waiting, &question->link);
    service->waiting_count++;
    return STATUS_OK;
}

void digest_service_handle(struct digest_service *service, struct rpc_call *call,
                           const Millrace__DigestRequest *request)
{
    struct error err;
    pthread_mutex_lock(&service->lock);
    if (add_question(service, call, request, &err) != STATUS_OK)
        rpc_call_fail(call, &err);
    else if (service->threads < DIGEST_SERVICE_THREADS_MAX)
        answer_until_none_waits(service);
    pthread_mutex_unlock(&service->lock);
}
