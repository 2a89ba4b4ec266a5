/* small_tier.h: the real dispatcher and worker, on the switchboard and a clock of their own. Their
 * data root is the workspace, with files good/0 and good/1, bad/0 with a damaged record, and bad/1
 * cut short. Record r of file f has `id` (f, r), `pixels` (2 bytes) and `real` (1 float). */
#pragma once

#include "common/storage/manifest.h"

enum {
    SMALL_TIER_RECORDS = 270 /* in each folder, before the damage */
};

/* `memory` picks the worker's budgets. */
void small_tier_start(uint8_t memory);
void small_tier_stop(void);
void small_tier_restart_dispatcher(void);

void small_tier_pass_time(int64_t ms);

/* good/0, as the dispatcher lists it. */
struct manifest_file small_tier_file(void);

/* So that a reader has to send its program, which can then be tampered with. */
void small_tier_forget_programs(void);
