#include "trainer/checkpoint/run_state.h"

#include "common/base/alloc.h"

static json_t *metrics_to_json(const struct metrics *metrics)
{
    return json_pack("{sf sI sI}", "loss_sum", metrics->loss, "correct",
                     (json_int_t)metrics->correct, "examples", (json_int_t)metrics->examples);
}

static bool metrics_from_json(json_t *json, struct metrics *metrics)
{
    json_int_t correct, examples;
    if (json_unpack(json, "{sF sI sI}", "loss_sum", &metrics->loss, "correct", &correct, "examples",
                    &examples) != 0)
        return false;
    metrics->correct = (uint64_t)correct;
    metrics->examples = (uint64_t)examples;
    return correct >= 0 && correct <= examples;
}

static json_t *tally_to_json(const struct tally *tally)
{
    json_t *json = metrics_to_json(&tally->metrics);
    json_object_update_new(json,
                           json_pack("{sf sf sf}", "seconds", tally->seconds, "data_seconds",
                                     tally->data_s, "all_reduce_seconds", tally->all_reduce_s));
    return json;
}

static bool tally_from_json(json_t *json, struct tally *tally)
{
    return metrics_from_json(json, &tally->metrics) &&
           json_unpack(json, "{sF sF sF}", "seconds", &tally->seconds, "data_seconds",
                       &tally->data_s, "all_reduce_seconds", &tally->all_reduce_s) == 0;
}

static json_t *epoch_to_json(const struct epoch_result *epoch)
{
    json_t *workers = epoch->worker_count ? json_array() : NULL;
    for (size_t i = 0; i < epoch->worker_count; i++)
        json_array_append_new(workers, metrics_to_json(&epoch->workers[i]));
    return json_pack("{so so so*}", "training", tally_to_json(&epoch->training), "validation",
                     tally_to_json(&epoch->validation), "workers", workers);
}

static bool add_epoch_from_json(json_t *json, struct history *history)
{
    json_t *workers = json_object_get(json, "workers");
    struct epoch_result epoch = {.worker_count = json_array_size(workers)};
    epoch.workers = ALLOC_ARRAY(struct metrics, epoch.worker_count);
    bool sound = tally_from_json(json_object_get(json, "training"), &epoch.training) &&
                 tally_from_json(json_object_get(json, "validation"), &epoch.validation);
    for (size_t i = 0; sound && i < epoch.worker_count; i++)
        sound = metrics_from_json(json_array_get(workers, i), &epoch.workers[i]);
    if (sound)
        history_add(history, &epoch);
    free(epoch.workers);
    return sound;
}

json_t *run_state_to_json(const struct run_state *state)
{
    json_t *epochs = json_array();
    for (size_t i = 0; i < state->history.count; i++)
        json_array_append_new(epochs, epoch_to_json(&state->history.epochs[i]));
    return json_pack("{sI so so}", "steps", (json_int_t)state->steps, "epochs", epochs,
                     "epoch_in_progress", tally_to_json(&state->partial));
}

bool run_state_from_json(json_t *json, struct run_state *state)
{
    json_int_t steps;
    json_t *epochs, *partial;
    if (json_unpack(json, "{sI so so}", "steps", &steps, "epochs", &epochs, "epoch_in_progress",
                    &partial) != 0 ||
        steps < 0 || !json_is_array(epochs) || !tally_from_json(partial, &state->partial))
        return false;
    state->steps = (uint64_t)steps;
    for (size_t i = 0; i < json_array_size(epochs); i++)
        if (!add_epoch_from_json(json_array_get(epochs, i), &state->history))
            return false;
    return true;
}

struct run_state run_state_copy(const struct run_state *state)
{
    struct run_state copy = *state;
    copy.history = history_copy(&state->history);
    return copy;
}

void run_state_free(struct run_state *state)
{
    history_free(&state->history);
    *state = (struct run_state){0};
}
