/* events.h: curves for TensorBoard, in one event file for each run. Calls block, and are for one
 * thread at a time. Errors name the path. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"

/* Between them stands a time in seconds. TensorBoard reads a folder's files in order of name. */
#define EVENTS_NAME_START "events.out.tfevents."
#define EVENTS_NAME_END ".millrace.v1"
#define EVENTS_PATTERN                                                                             \
    EVENTS_NAME_START "[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]" EVENTS_NAME_END

struct events;

/* Starts a file in a folder that exists. `first_step` steps have been taken already: TensorBoard
 * keeps what earlier runs logged up to that step, and drops the rest. */
MUST_USE enum status events_open(const char *folder, uint64_t first_step, struct events **out,
                                 struct error *err);
/* Writes what it can of what is pending; flush first to hear of a failure. */
void events_close(struct events *events);

/* Steps must not fall. TensorBoard sees the point after the next flush, if not before. */
MUST_USE enum status events_add(struct events *events, const char *tag, uint64_t step, double value,
                                struct error *err);
MUST_USE enum status events_flush(struct events *events, struct error *err);

/* Deletes the files that events_open made, and no others. The folder may be missing or remote. */
MUST_USE enum status events_remove(const char *folder, struct error *err);
