/* openings.h: answers OpenJob. A job's ranks all ask at once, so those that come while their files
 * are being listed wait together, and share the next listing. Thread-safe; calls block. */
#pragma once

#include "proto/millrace.pb-c.h"

#include "dispatcher/rpc/keeper.h"

enum {
    /* Each takes a thread. */
    OPENINGS_LISTINGS_MAX = 6
};

struct openings;

/* Borrows both. */
struct openings *openings_create(struct keeper *keeper, const struct data_roots *roots);
void openings_destroy(struct openings *openings);

void openings_handle(struct openings *openings, struct rpc_call *call,
                     const Millrace__OpenJobRequest *request);
