/* flaws.h: the bad records that a job tolerates, among a run of records. Each keeps its place in
 * the run, and has no row in the run's columns. Zeroed, there are none. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct flaw {
    uint32_t row; /* its place in the run */
    char *cause;  /* names the file and the record */
};

struct flaws {
    struct flaw *items; /* by row */
    size_t count, capacity;
};

/* Copies the cause. Rows must ascend. */
void flaws_add(struct flaws *flaws, uint32_t row, const char *cause);
void flaws_free(struct flaws *flaws);
