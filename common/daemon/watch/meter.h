/* meter.h: turns running totals, sampled at any pace, into rates over the last few seconds.
 * Pure. Zeroed, it is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    METER_TOTALS_MAX = 9,
    /* A rate covers from one to about two of these. */
    METER_WINDOW_MS = 3000,
};

struct meter_sample {
    int64_t at_ms; /* on the clock of whoever counts, so that delays on the way do not show */
    uint64_t totals[METER_TOTALS_MAX];
};

struct meter {
    bool started;
    int64_t first_ms;
    struct meter_sample older, newer, latest;
};

/* Gives what each total has gained since the last sample. The first sample gains nothing, and one
 * that was overtaken on its way is ignored. */
struct meter_sample meter_note(struct meter *meter, const struct meter_sample *sample);

/* For each second; 0 until the samples span long enough to tell. */
double meter_rate(const struct meter *meter, size_t total);
int64_t meter_age_ms(const struct meter *meter);

void meter_sample_add(struct meter_sample *sum, const struct meter_sample *gain);
