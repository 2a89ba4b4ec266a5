/* reason.h: picks out of a job's log the line that best says why it failed. It does no I/O. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"

/* Zeroed, it has seen nothing. */
struct reason {
    char text[ERROR_MESSAGE_BYTES];
    bool from_trainer; /* then nothing replaces it */
    char line[ERROR_MESSAGE_BYTES];
    size_t line_size;
};

/* The trainer's first error wins, or else the first of any program. */
void reason_read(struct reason *reason, struct span log);
