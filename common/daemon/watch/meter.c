#include "common/daemon/watch/meter.h"

#include "common/base/minmax.h"

enum {
    SPAN_LEAST_MS = 500
};

struct meter_sample meter_note(struct meter *meter, const struct meter_sample *sample)
{
    struct meter_sample gain = {0};
    if (sample->at_ms < (meter->started ? meter->latest.at_ms : 0))
        return gain;
    if (!meter->started)
        *meter = (struct meter){true, sample->at_ms, *sample, *sample, *sample};

    for (size_t i = 0; i < METER_TOTALS_MAX; i++) {
        gain.totals[i] =
            max_u64(sample->totals[i], meter->latest.totals[i]) - meter->latest.totals[i];
        meter->latest.totals[i] += gain.totals[i];
    }
    meter->latest.at_ms = sample->at_ms;
    if (sample->at_ms - meter->newer.at_ms >= METER_WINDOW_MS) {
        meter->older = meter->newer;
        meter->newer = meter->latest;
    }
    return gain;
}

double meter_rate(const struct meter *meter, size_t total)
{
    int64_t span_ms = meter->latest.at_ms - meter->older.at_ms;
    if (span_ms < SPAN_LEAST_MS)
        return 0;
    return (double)(meter->latest.totals[total] - meter->older.totals[total]) * 1000 /
           (double)span_ms;
}

int64_t meter_age_ms(const struct meter *meter)
{
    return meter->latest.at_ms - meter->first_ms;
}

void meter_sample_add(struct meter_sample *sum, const struct meter_sample *gain)
{
    for (size_t i = 0; i < METER_TOTALS_MAX; i++)
        sum->totals[i] += gain->totals[i];
}
