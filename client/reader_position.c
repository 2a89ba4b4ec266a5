/* The functions of millrace.h that give positions, or look into them. */
#include <string.h>

#include "client/reader.h"

static size_t find_position(struct millrace_reader *reader,
                            uint8_t position[MILLRACE_POSITION_BYTES_MAX])
{
    pthread_mutex_lock(&reader->lock);
    struct fetch *fetch = reader->session_is_broken ? reader->broken_fetch : reader->session->fetch;
    size_t size = plan_position(fetch_plan(fetch), reader->progress.epoch,
                                reader->progress.consumed, position);
    pthread_mutex_unlock(&reader->lock);
    return size;
}

size_t millrace_position(struct millrace_reader *reader,
                         uint8_t position[MILLRACE_POSITION_BYTES_MAX])
{
    const struct bytes *given = &reader->spec.encoded_position;
    if (rpc_client_is_forked())
        return 0;
    reader->can_put_back = false; /* the walk that finds positions only goes forwards */
    if (!reader->progress.started) {
        if (given->size)
            memcpy(position, given->data, given->size);
        return given->size;
    }
    RETURN_TRAPPED(size_t, find_position(reader, position),
                   (reader_break_down(reader, fatal, NULL), 0));
}

/* Without its cursors. */
static enum millrace_status decode_head(const void *position, size_t size, struct position *head,
                                        struct millrace_error *error)
{
    struct error err;
    struct position decoded;
    if (position_decode((struct span){position, size}, &decoded, &err) != STATUS_OK)
        return report(&err, error);
    *head = (struct position){
        .job = decoded.job,
        .state = {.epoch = decoded.state.epoch, .consumed = decoded.state.consumed}};
    position_free(&decoded);
    return MILLRACE_OK;
}

static enum millrace_status try_decode_head(const void *position, size_t size,
                                            struct position *head, struct millrace_error *error)
{
    RETURN_TRAPPED(enum millrace_status, decode_head(position, size, head, error),
                   report(fatal, error));
}

enum millrace_status millrace_position_place(const void *position, size_t size, uint64_t *epoch,
                                             uint64_t *consumed, struct millrace_error *error)
{
    struct position head = {0};
    enum millrace_status status = try_decode_head(position, size, &head, error);
    *epoch = head.state.epoch;
    *consumed = head.state.consumed;
    return status;
}

enum millrace_status millrace_position_listing(const void *position, size_t size,
                                               struct millrace_listing *listing,
                                               struct millrace_error *error)
{
    struct position head = {0};
    enum millrace_status status = try_decode_head(position, size, &head, error);
    *listing = (struct millrace_listing){head.job.fingerprint, head.job.shard_count,
                                         head.job.fingerprint_version};
    return status;
}
