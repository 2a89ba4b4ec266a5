#include "trainer/modes/early_stopping.h"

size_t early_stopping_best_epoch(const struct history *history)
{
    size_t best = 0;
    for (size_t i = 0; i < history->count; i++) {
        const struct tally *tally = &history->epochs[i].validation;
        if (tally->metrics.examples > 0 &&
            (!best || tally_loss(tally) < tally_loss(&history->epochs[best - 1].validation)))
            best = i + 1;
    }
    return best;
}

bool early_stopping_is_due(const struct history *history, int64_t patience)
{
    if (patience < 0)
        return false;
    int64_t since = 0;
    for (size_t i = early_stopping_best_epoch(history); i < history->count; i++)
        since += history->epochs[i].validation.metrics.examples > 0;
    return since > 0 && since >= patience;
}
