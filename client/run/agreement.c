#include "client/run/agreement.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "common/base/alloc.h"

#define DISAGREE "the ranks of this run disagree, so records would be lost or repeated: "
#define IF_SEPARATE "; if they are separate jobs, give each a run name of its own"

enum {
    KEY_BYTES = 128
};

enum status agreement_on_listing(const struct agreement_store *store, const char *key,
                                 struct listing_id *listing, struct error *err)
{
    char value[KEY_BYTES], stored[RUN_TEXT_BYTES], *rest;
    snprintf(value, sizeof value, "%" PRIu64 " %u %u", listing->fingerprint, listing->files,
             listing->version);
    if (store->share(store->context, key, value, stored, err) != STATUS_OK)
        return error_status(err);
    listing->fingerprint = strtoull(stored, &rest, 10);
    listing->files = (uint32_t)strtoul(rest, &rest, 10);
    listing->version = (uint32_t)strtoul(rest, NULL, 10);
    return STATUS_OK;
}

static int line_length(const char *text)
{
    return (int)strcspn(text, "\n");
}

static const char *next_line(const char *text)
{
    text += line_length(text);
    return text + (*text == '\n');
}

/* The first line of each says whose it is. */
static enum status compare(const char *ours, const char *theirs, struct error *err)
{
    for (const char *a = next_line(ours), *b = next_line(theirs); *a || *b;
         a = next_line(a), b = next_line(b))
        if (line_length(a) != line_length(b) || memcmp(a, b, (size_t)line_length(a)) != 0)
            return error_set(err, STATUS_INVALID,
                             DISAGREE "%.*s has %.*s, but %.*s has %.*s" IF_SEPARATE,
                             line_length(ours), ours, line_length(a), a, line_length(theirs),
                             theirs, line_length(b), b);
    return STATUS_OK;
}

static enum status share_lines(const struct agreement_store *store, const char *key,
                               const struct agreement_rank *own, const char *lines,
                               const char *more_lines, struct error *err)
{
    char value[RUN_TEXT_BYTES], stored[RUN_TEXT_BYTES];
    snprintf(value, sizeof value, "rank %u (reading %.*s)\n%s%s", own->rank,
             line_length(own->data) < 300 ? line_length(own->data) : 300, own->data, lines,
             more_lines);
    if (store->share(store->context, key, value, stored, err) != STATUS_OK)
        return error_status(err);
    return compare(value, stored, err);
}

static enum status claim_rank(const struct agreement_store *store, const struct agreement_rank *own,
                              uint32_t copy, struct error *err)
{
    char key[KEY_BYTES], stored[RUN_TEXT_BYTES];
    snprintf(key, sizeof key, RUN_KEY_CLAIM "%" PRIx64 "/%u/%u",
             (uint64_t)XXH64(own->settings, strlen(own->settings), own->world_size), copy,
             own->rank);
    if (store->share(store->context, key, own->process, stored, err) != STATUS_OK)
        return error_status(err);
    if (strcmp(stored, own->process) == 0)
        return STATUS_OK;
    return error_set(err, STATUS_INVALID, DISAGREE "%s and %s are both rank %u" IF_SEPARATE, stored,
                     own->process, own->rank);
}

static enum status join_copy(const struct agreement_store *store, const struct agreement_rank *own,
                             uint32_t copy, struct error *err)
{
    char key[KEY_BYTES];
    snprintf(key, sizeof key, "settings/%s/%u", own->slot, copy);
    enum status st = share_lines(store, key, own, own->settings, own->start, err);
    return st == STATUS_OK ? claim_rank(store, own, copy, err) : st;
}

static enum status join(const struct agreement_store *store, const struct agreement_rank *own,
                        struct error *err)
{
    char key[KEY_BYTES], line[KEY_BYTES];
    snprintf(key, sizeof key, "world_size/%s", own->slot);
    snprintf(line, sizeof line, "world_size %u\n", own->world_size);
    if (share_lines(store, key, own, line, "", err) != STATUS_OK)
        return error_status(err);
    enum status st = join_copy(store, own, 0, err);
    for (uint32_t copy = 1; st == STATUS_INVALID && copy < own->copies; copy++)
        st = join_copy(store, own, copy, err);
    return st;
}

enum status agreement_on_settings(const struct agreement_store *store,
                                  const struct agreement_rank *own, struct error *err)
{
    enum status st = join(store, own, err);
    if (st == STATUS_INVALID) {
        char stored[RUN_TEXT_BYTES];
        struct error ignored; /* this rank stops anyway */
        store->share(store->context, RUN_KEY_FAILURE, err->message, stored, &ignored);
    }
    return st;
}
