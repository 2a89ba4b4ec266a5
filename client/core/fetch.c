#include "client/core/fetch.h"

#include "client/core/dispute.h"
#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/rpc/protocol.h"

enum {
    /* One being consumed, one arrived and one on its way. */
    HAULS_MAX = 3,
    /* A haul has about this many records over all ranks, and more where that would make requests
     * too small to be worth their fixed cost. */
    HAUL_RECORDS = 10240,
    REQUEST_RECORDS_LEAST = 256,
    BYTES_A_LOAD = 32 << 10, /* of a file, compressed or not */
    /* Transforms take far longer than reading, so their work comes in small parts: enough of them
     * for all the workers' threads, and none that a step waits long for. */
    TRANSFORMED_HAUL_RECORDS = 2048,
    TRANSFORMED_REQUEST_RECORDS = 256,
    TRANSFORMED_REQUEST_BYTES = 1 << 20,
    FLIGHTS_MAX = 256,
    NEEDS_MAX = 64,
};

/* Sorted records [begin, end) of a haul, all of one shard. */
struct piece {
    struct list link;
    struct haul *haul;
    size_t begin, end;
    struct dispute *dispute; /* since it last got rows */
};

/* A request in flight: for a piece, or else for a length. */
struct flight {
    uint64_t tag; /* 0 if the slot is free */
    struct route_worker *worker;
    uint32_t shard, load;
    struct piece *piece;
};

struct shard_state {
    bool being_counted, is_broken;
    struct dispute *dispute; /* of counting */
    struct error *failure;
    uint64_t flaws, flaws_epoch; /* among the steps taken */
};

struct fetch {
    struct fetch_settings settings;
    struct plan *plan;
    struct routes routes;
    struct shard_state *shards;
    uint32_t open_shards, window;

    struct list hauls, unsent;
    size_t haul_count;
    bool plan_finished;
    uint64_t head_records, head_rows; /* taken from the first haul, by all ranks and by this one */
    uint64_t bytes_seen, rows_seen;

    struct flight flights[FLIGHTS_MAX];
    size_t flight_count;
    uint64_t serial;
    struct fetch_request outbox[FLIGHTS_MAX]; /* of the poll under way */
    size_t outbox_count;

    bool counting_all;
    uint32_t first_uncounted;
    const struct error *first_count_failure;
    struct string_list breakages;
    struct error *too_many_flaws;
    struct error refusal; /* the last, until a refused request has been answered */
};

struct fetch *fetch_create(const struct fetch_settings *settings)
{
    const struct position_job *job = &settings->plan.job;
    struct fetch *fetch = ALLOC(struct fetch);
    fetch->settings = *settings;
    fetch->plan = plan_create(&settings->plan);
    fetch->shards = ALLOC_ARRAY(struct shard_state, job->shard_count);
    fetch->open_shards = order_open_shards(&job->order, job->shard_count);
    fetch->window = order_window(&job->order, job->shard_count);
    list_init(&fetch->hauls);
    list_init(&fetch->unsent);
    return fetch;
}

static void piece_destroy(struct piece *piece)
{
    if (piece)
        dispute_clear(&piece->dispute);
    free(piece);
}

void fetch_destroy(struct fetch *fetch)
{
    if (!fetch)
        return;
    for (size_t i = 0; i < FLIGHTS_MAX; i++)
        piece_destroy(fetch->flights[i].piece);
    LIST_EACH (link, &fetch->unsent)
        piece_destroy(LIST_ITEM(link, struct piece, link));
    LIST_EACH (link, &fetch->hauls)
        haul_destroy(LIST_ITEM(link, struct haul, link));
    for (uint32_t i = 0; i < fetch->settings.plan.job.shard_count; i++) {
        dispute_clear(&fetch->shards[i].dispute);
        free(fetch->shards[i].failure);
    }
    free(fetch->shards);
    free(fetch->too_many_flaws);
    string_list_free(&fetch->breakages);
    routes_free(&fetch->routes);
    plan_destroy(fetch->plan);
    free(fetch);
}

struct plan *fetch_plan(struct fetch *fetch)
{
    return fetch->plan;
}

/* Planning */

static uint64_t affordable_rows(const struct fetch *fetch)
{
    uint64_t row_bytes = fetch->bytes_seen / fetch->rows_seen + sizeof(struct row);
    return fetch->settings.prefetch_bytes / row_bytes;
}

/* Until a reply has shown how large rows are, a haul is one step. */
static uint64_t haul_steps(const struct fetch *fetch)
{
    const struct plan_settings *plan = &fetch->settings.plan;
    if (fetch->rows_seen == 0)
        return 1;
    uint64_t worthwhile = max_u64(HAUL_RECORDS / plan->world_size,
                                  (uint64_t)REQUEST_RECORDS_LEAST * fetch->open_shards);
    if (fetch->settings.transformed_bytes)
        worthwhile = TRANSFORMED_HAUL_RECORDS;
    return max_u64(1, min_u64(worthwhile, affordable_rows(fetch) / HAULS_MAX) / plan->batch_size);
}

/* However large the steps, one is on its way while another is consumed. */
static size_t hauls_to_hold(const struct fetch *fetch)
{
    if (fetch->rows_seen == 0)
        return 1;
    return affordable_rows(fetch) / fetch->settings.plan.batch_size >= HAULS_MAX ? HAULS_MAX : 2;
}

static size_t request_records_max(const struct fetch *fetch)
{
    size_t row_bytes = fetch->settings.transformed_bytes;
    return row_bytes ? min_u64(TRANSFORMED_REQUEST_RECORDS,
                               (TRANSFORMED_REQUEST_BYTES + row_bytes - 1) / row_bytes)
                     : PROTOCOL_READ_RECORDS_MAX;
}

static void add_piece(struct list *before, struct haul *haul, size_t begin, size_t end)
{
    struct piece *piece = ALLOC(struct piece);
    *piece = (struct piece){.haul = haul, .begin = begin, .end = end};
    list_init(&piece->link);
    list_move_last(before, &piece->link);
}

static void add_haul(struct fetch *fetch, const struct plan_run *run)
{
    struct haul *haul = haul_create(run);
    list_move_last(&fetch->hauls, &haul->link);
    fetch->haul_count++;
    for (size_t begin = 0, end; begin < run->count; begin = end) {
        for (end = begin + 1; end < run->count && haul_shard(haul, end) == haul_shard(haul, begin);)
            end++;
        add_piece(&fetch->unsent, haul, begin, end);
    }
}

static const struct error *blocking_failure(const struct fetch *fetch)
{
    return fetch->shards[plan_blocking_shard(fetch->plan)].failure;
}

static void plan_hauls(struct fetch *fetch)
{
    while (!fetch->plan_finished && fetch->haul_count < hauls_to_hold(fetch)) {
        struct plan_run run;
        enum plan_outcome outcome = plan_next(fetch->plan, haul_steps(fetch), false, &run);
        if (outcome == PLAN_BLOCKED && blocking_failure(fetch))
            outcome = plan_next(fetch->plan, haul_steps(fetch), true, &run);
        fetch->plan_finished = outcome == PLAN_FINISHED;
        if (outcome != PLAN_READY)
            return;
        add_haul(fetch, &run);
    }
}

/* Sending */

static void launch(struct fetch *fetch, struct route_worker *worker, struct piece *piece,
                   struct fetch_request *request)
{
    size_t slot = 0;
    while (fetch->flights[slot].tag)
        slot++;
    request->tag = ++fetch->serial * FLIGHTS_MAX + slot;
    request->lanes = fetch->routes.lanes;
    uint64_t file_bytes = fetch->settings.plan.manifest->files[request->shard].info.size;
    uint64_t share = request->record_count * ROUTES_CALL_LOAD / request_records_max(fetch);
    uint32_t load =
        (uint32_t)min_u64(1 + max_u64(file_bytes / BYTES_A_LOAD, share), ROUTES_CALL_LOAD);
    fetch->flights[slot] = (struct flight){request->tag, worker, request->shard, load, piece};
    fetch->flight_count++;
    worker->in_flight += load;
    fetch->outbox[fetch->outbox_count++] = *request;
}

/* Sends the first request, and with it those for the same worker that fit in the call. */
static void send_call(struct fetch *fetch, struct fetch_request *first)
{
    const struct route_worker *worker = fetch->flights[first->tag % FLIGHTS_MAX].worker;
    struct fetch_call call = {.worker = worker->address,
                              .timeout_ms = routes_call_timeout_ms(worker)};
    uint32_t room = ROUTES_CALL_LOAD;
    size_t records = 0;
    for (struct fetch_request *each = first; room > 0 && each < fetch->outbox + fetch->outbox_count;
         each++) {
        const struct flight *flight = &fetch->flights[each->tag % FLIGHTS_MAX];
        if (!each->tag || flight->worker != worker || flight->load > room ||
            records + each->record_count > PROTOCOL_READ_RECORDS_MAX)
            continue;
        room -= flight->load;
        records += each->record_count;
        call.requests[call.count++] = *each;
        each->tag = 0;
    }
    fetch->settings.send(fetch->settings.context, &call);
}

static void empty_outbox(struct fetch *fetch)
{
    for (size_t i = 0; i < fetch->outbox_count; i++)
        if (fetch->outbox[i].tag)
            send_call(fetch, &fetch->outbox[i]);
    fetch->outbox_count = 0;
}

/* Leaves in the piece only what one request to one worker may ask for. */
static void split_piece(const struct fetch *fetch, struct piece *piece)
{
    const uint64_t *records = piece->haul->records;
    /* Equal parts, since a remainder would cost a call for next to nothing. */
    size_t count = piece->end - piece->begin, most = request_records_max(fetch);
    size_t limit = piece->begin + count / ((count + most - 1) / most), end = limit;
    if (fetch->routes.lanes > 1) {
        uint64_t stripe = records[piece->begin] / PROTOCOL_STRIPE_RECORDS;
        for (end = piece->begin; end < limit && records[end] / PROTOCOL_STRIPE_RECORDS == stripe;)
            end++;
    }
    if (end < piece->end)
        add_piece(piece->link.next, piece->haul, end, piece->end);
    piece->end = end;
}

/* Requests overtake each other, so a worker should keep what the hauls before this one, and the
 * other ranks' parts of them, are about to ask for. */
static uint64_t keep_from(const struct fetch *fetch, const struct piece *piece, uint32_t shard)
{
    const struct plan_run *run = &piece->haul->run;
    uint64_t first = piece->haul->records[piece->begin];
    uint64_t behind = fetch->window + HAULS_MAX * run->records / fetch->open_shards;
    return max_u64(first - min_u64(first, behind), plan_floor(fetch->plan, run->epoch, shard));
}

static uint32_t lane_of(const struct fetch *fetch, uint64_t record)
{
    return (uint32_t)(record / PROTOCOL_STRIPE_RECORDS % fetch->routes.lanes);
}

/* NULL if there is nobody to ask just now, or if the request has failed, which sets *failure. */
static struct route_worker *pick(const struct fetch *fetch, uint32_t shard, uint32_t lane,
                                 struct dispute *dispute, int64_t now_ms, struct error **failure)
{
    bool agreed = false;
    struct route_worker *worker =
        dispute ? dispute_choose(dispute, &fetch->routes, shard, lane, now_ms, &agreed)
                : routes_choose(&fetch->routes, shard, lane, NULL, now_ms);
    if (agreed && !*failure) {
        *failure = ALLOC(struct error);
        dispute_describe(dispute, *failure);
    }
    return worker && routes_has_room(worker) ? worker : NULL;
}

static void send_pieces(struct fetch *fetch, int64_t now_ms)
{
    struct list *link = fetch->unsent.next;
    while (link != &fetch->unsent && fetch->flight_count < FLIGHTS_MAX) {
        struct piece *piece = LIST_ITEM(link, struct piece, link);
        split_piece(fetch, piece);
        link = link->next;
        if (piece->haul->failure)
            continue;
        const uint64_t *records = piece->haul->records + piece->begin;
        uint32_t shard = haul_shard(piece->haul, piece->begin), lane = lane_of(fetch, records[0]);
        struct route_worker *worker =
            pick(fetch, shard, lane, piece->dispute, now_ms, &piece->haul->failure);
        if (!worker)
            continue;
        list_remove(&piece->link);
        launch(fetch, worker, piece,
               &(struct fetch_request){.shard = shard,
                                       .epoch = piece->haul->run.epoch,
                                       .records = records,
                                       .record_count = piece->end - piece->begin,
                                       .keep_from = keep_from(fetch, piece, shard),
                                       .lane = lane});
    }
}

static void ask_length(struct fetch *fetch, int64_t now_ms, struct plan_need need)
{
    struct shard_state *shard = &fetch->shards[need.shard];
    struct shard_length known = plan_length(fetch->plan, need.shard);
    if (shard->being_counted || shard->failure || known.exact || fetch->flight_count == FLIGHTS_MAX)
        return;
    struct route_worker *worker =
        pick(fetch, need.shard, 0, shard->dispute, now_ms, &shard->failure);
    if (!fetch->first_count_failure)
        fetch->first_count_failure = shard->failure;
    if (!worker)
        return;
    shard->being_counted = true;
    launch(fetch, worker, NULL,
           &(struct fetch_request){.shard = need.shard,
                                   .epoch = plan_epoch(fetch->plan),
                                   .count_to = need.count_to,
                                   .keep_from = need.keep_from});
}

static void ask_lengths(struct fetch *fetch, int64_t now_ms)
{
    struct plan_need needs[NEEDS_MAX];
    size_t count = plan_scout(fetch->plan, haul_steps(fetch), needs, NEEDS_MAX);
    for (size_t i = 0; i < count; i++)
        ask_length(fetch, now_ms, needs[i]);
    if (!fetch->counting_all)
        return;

    uint32_t shard_count = fetch->settings.plan.job.shard_count;
    while (fetch->first_uncounted < shard_count &&
           plan_length(fetch->plan, fetch->first_uncounted).exact)
        fetch->first_uncounted++;
    count = 0;
    for (uint32_t shard = fetch->first_uncounted; shard < shard_count && count < NEEDS_MAX;
         shard++) {
        count += !plan_length(fetch->plan, shard).exact;
        ask_length(fetch, now_ms, (struct plan_need){shard, UINT64_MAX, PLAN_KEEP_NOTHING});
    }
}

/* Frees the slot. What is left of its piece goes to the front of the queue. */
static void land(struct fetch *fetch, struct flight *flight)
{
    struct piece *piece = flight->piece;
    if (!piece)
        fetch->shards[flight->shard].being_counted = false;
    else if (piece->begin < piece->end)
        list_move_last(fetch->unsent.next, &piece->link);
    else
        piece_destroy(piece);
    flight->worker->in_flight -= flight->load;
    *flight = (struct flight){0};
    fetch->flight_count--;
}

static void abandon(struct fetch *fetch, const struct route_worker *worker)
{
    for (struct flight *flight = fetch->flights; flight < fetch->flights + FLIGHTS_MAX; flight++)
        if (flight->tag && flight->worker == worker)
            land(fetch, flight);
    fetch->settings.hang_up(fetch->settings.context, worker->address);
}

static void abandon_the_overdue(struct fetch *fetch, int64_t now_ms)
{
    struct routes *routes = &fetch->routes;
    for (size_t i = 0; i < routes->worker_count; i++) {
        if (routes_is_overdue(routes, &routes->workers[i], now_ms)) {
            routes_note_failure(routes, &routes->workers[i], now_ms, "it shows no progress");
            abandon(fetch, &routes->workers[i]);
        }
    }
}

void fetch_poll(struct fetch *fetch, int64_t now_ms)
{
    plan_hauls(fetch);
    if (routes_pass_time(&fetch->routes, now_ms))
        abandon_the_overdue(fetch, now_ms);
    if (fetch->routes.worker_count == 0)
        return;
    send_pieces(fetch, now_ms);
    ask_lengths(fetch, now_ms);
    empty_outbox(fetch);
}

/* Events */

void fetch_on_leases(struct fetch *fetch, const struct lease_table *table)
{
    struct routes next = routes_make(table, &fetch->routes);
    for (struct flight *flight = fetch->flights; flight < fetch->flights + FLIGHTS_MAX; flight++) {
        if (!flight->tag)
            continue;
        struct route_worker *same = routes_find(&next, flight->worker->address);
        if (same) {
            flight->worker = same;
            same->in_flight += flight->load;
        } else {
            abandon(fetch, flight->worker);
        }
    }
    routes_free(&fetch->routes);
    fetch->routes = next;
}

static struct flight *find_flight(struct fetch *fetch, uint64_t tag)
{
    struct flight *flight = &fetch->flights[tag % FLIGHTS_MAX];
    return flight->tag == tag ? flight : NULL;
}

static struct dispute **dispute_of(struct fetch *fetch, const struct flight *flight)
{
    return flight->piece ? &flight->piece->dispute : &fetch->shards[flight->shard].dispute;
}

static void note_refusal(struct fetch *fetch, const struct flight *flight, int64_t now_ms,
                         const struct error *cause)
{
    dispute_add_refusal(dispute_of(fetch, flight), flight->worker->address, cause,
                        fetch->rows_seen > 0, now_ms);
    routes_note_progress(&fetch->routes, flight->worker, now_ms); /* it does answer */
    if (dispute_blames_worker(cause->status))
        routes_set_aside(flight->worker, now_ms);
    fetch->refusal = *cause;
    error_prefix(&fetch->refusal, "a worker that can do what the one at %s cannot",
                 flight->worker->address);
}

static void deliver(struct fetch *fetch, struct piece *piece, struct parcel *parcel)
{
    /* Halving lets the estimate follow data whose rows grow or shrink. */
    if (fetch->rows_seen > HAUL_RECORDS) {
        fetch->rows_seen /= 2;
        fetch->bytes_seen /= 2;
    }
    fetch->rows_seen += parcel->rows;
    for (size_t i = 0; i < parcel->column_count; i++)
        fetch->bytes_seen += column_data_bytes(&parcel->columns[i]);
    haul_deliver(piece->haul, piece->begin, parcel);
    piece->begin += parcel->rows;
}

void fetch_on_reply(struct fetch *fetch, int64_t now_ms, uint64_t tag,
                    const struct fetch_reply *reply)
{
    struct parcel *parcel = reply->parcel;
    struct flight *flight = find_flight(fetch, tag);
    if (!flight) {
        parcel_destroy(parcel);
        return;
    }
    if (!reply->stalled)
        routes_note_progress(&fetch->routes, flight->worker, now_ms);
    if (reply->breakage && !fetch->shards[flight->shard].is_broken) {
        fetch->shards[flight->shard].is_broken = true;
        string_list_add(&fetch->breakages, reply->breakage);
    }
    struct piece *piece = flight->piece;
    struct dispute **dispute = dispute_of(fetch, flight);
    struct shard_length known = plan_length(fetch->plan, flight->shard);
    bool is_news =
        piece ? parcel != NULL : reply->length.records > known.records || reply->length.exact;
    struct error err;
    enum status st = plan_learn(fetch->plan, flight->shard, reply->length, &err);
    if (st == STATUS_OK && parcel && (!piece || parcel->rows > piece->end - piece->begin))
        st = error_set(&err, STATUS_INVALID, "the reply has more rows than were asked for");
    if (st != STATUS_OK) {
        parcel_destroy(parcel);
        note_refusal(fetch, flight, now_ms, &err);
    } else if (parcel) {
        deliver(fetch, piece, parcel);
    }
    if (st == STATUS_OK && is_news && *dispute) {
        dispute_clear(dispute);
        fetch->refusal.status = STATUS_OK;
    }
    land(fetch, flight);
}

void fetch_on_unanswered(struct fetch *fetch, uint64_t tag)
{
    struct flight *flight = find_flight(fetch, tag);
    if (flight)
        land(fetch, flight);
}

void fetch_on_failure(struct fetch *fetch, int64_t now_ms, uint64_t tag, const struct error *cause)
{
    struct flight *flight = find_flight(fetch, tag);
    if (!flight)
        return;
    /* A worker passes on STATUS_STOPPED from a dispatcher that will tell us itself. */
    if (cause->status == STATUS_UNAVAILABLE || cause->status == STATUS_TIMEOUT ||
        cause->status == STATUS_STOPPED)
        routes_note_failure(&fetch->routes, flight->worker, now_ms, cause->message);
    else
        note_refusal(fetch, flight, now_ms, cause);
    land(fetch, flight);
}

/* Consuming */

static void take_step(struct fetch *fetch, const struct haul *haul, struct fetch_step *step)
{
    const struct plan_settings *plan = &fetch->settings.plan;
    uint64_t step_records = (uint64_t)plan->batch_size * plan->world_size;
    uint64_t start = haul->run.first + fetch->head_records;
    uint64_t records = min_u64(step_records, haul->run.records - fetch->head_records);
    struct order_share share = order_share(records, plan->rank, plan->world_size);
    *step = (struct fetch_step){.epoch = haul->run.epoch,
                                .step = (start + step_records - 1) / step_records,
                                .first = start + share.first,
                                .count = share.count,
                                .global_count = records,
                                .consumed = start + records,
                                .rows = haul->rows + fetch->head_rows,
                                .addresses = haul->run.addresses + fetch->head_rows,
                                .manifest = plan->manifest};
    fetch->head_records += records;
    fetch->head_rows += share.count;
}

/* Workers count a file's bad records, but each sees only some of its broken images, or of
 * the rows of an HDF5 file. */
static void count_flaws(struct fetch *fetch, const struct fetch_step *step)
{
    uint32_t allowed = fetch->settings.skip_corrupt;
    for (uint32_t i = 0; i < step->count && !fetch->too_many_flaws; i++) {
        const struct row *row = &step->rows[i];
        if (!row->is_flawed)
            continue;
        struct shard_state *shard = &fetch->shards[step->addresses[i].shard];
        shard->flaws = shard->flaws_epoch == step->epoch ? shard->flaws + 1 : 1;
        shard->flaws_epoch = step->epoch;
        if (shard->flaws <= allowed)
            continue;
        fetch->too_many_flaws = ALLOC(struct error);
        error_format(fetch->too_many_flaws, STATUS_BAD_DATA,
                     "%s; the file has more bad records than the %u that --skip_corrupt allows",
                     row->parcel->flaws.items[row->index].cause, allowed);
    }
}

static void retire_head(struct fetch *fetch, int64_t now_ms)
{
    haul_destroy(LIST_ITEM(list_take_first(&fetch->hauls), struct haul, link));
    fetch->haul_count--;
    fetch->head_records = fetch->head_rows = 0;
    routes_note_advance(&fetch->routes);
    fetch_poll(fetch, now_ms);
}

static enum fetch_outcome fail_or_wait(const struct error *failure, struct error *err)
{
    if (!failure)
        return FETCH_WAIT;
    *err = *failure;
    return FETCH_FAILED;
}

enum fetch_outcome fetch_next(struct fetch *fetch, int64_t now_ms, struct fetch_step *step,
                              struct error *err)
{
    if (fetch->too_many_flaws)
        return fail_or_wait(fetch->too_many_flaws, err);
    if (fetch->haul_count == 0)
        plan_hauls(fetch);
    while (fetch->haul_count > 0) {
        const struct haul *haul = LIST_ITEM(fetch->hauls.next, struct haul, link);
        if (haul->missing > 0)
            return fail_or_wait(haul->failure, err);
        if (fetch->head_records < haul->run.records) {
            take_step(fetch, haul, step);
            if (fetch->settings.skip_corrupt > 0)
                count_flaws(fetch, step);
            return fetch->too_many_flaws ? fail_or_wait(fetch->too_many_flaws, err) : FETCH_STEP;
        }
        bool ends_epoch = haul->run.ends_epoch;
        *step = (struct fetch_step){.epoch = haul->run.epoch};
        retire_head(fetch, now_ms);
        if (ends_epoch)
            return FETCH_END_OF_EPOCH;
    }
    return fetch->plan_finished ? FETCH_END : fail_or_wait(blocking_failure(fetch), err);
}

enum fetch_outcome fetch_count(struct fetch *fetch, int64_t now_ms, struct error *err)
{
    uint64_t records;
    if (plan_total(fetch->plan, &records))
        return FETCH_END;
    if (!fetch->counting_all) {
        fetch->counting_all = true;
        fetch_poll(fetch, now_ms);
    }
    return fail_or_wait(fetch->first_count_failure, err);
}

struct string_list fetch_take_breakages(struct fetch *fetch)
{
    struct string_list breakages = fetch->breakages;
    fetch->breakages = (struct string_list){0};
    return breakages;
}

bool fetch_describe_wait(const struct fetch *fetch, struct error *out)
{
    if (fetch->routes.worker_count == 0)
        return false;
    const struct flight *oldest = NULL;
    for (const struct flight *each = fetch->flights; each < fetch->flights + FLIGHTS_MAX; each++)
        if (each->tag && (!oldest || each->tag < oldest->tag))
            oldest = each;
    if (fetch->refusal.status != STATUS_OK)
        *out = fetch->refusal;
    else if (fetch->routes.trouble.status != STATUS_OK)
        *out = fetch->routes.trouble;
    else
        error_format(out, STATUS_TIMEOUT, "the worker at %s: no answer yet",
                     oldest ? oldest->worker->address : fetch->routes.workers[0].address);
    return true;
}
