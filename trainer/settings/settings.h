/* settings.h: millrace-trainer's command line. */
#pragma once

#include <jansson.h>

#include "client/image_flags.h"
#include "trainer/settings/device.h"
#include "trainer/settings/mode.h"
#include "trainer/settings/model_flags.h"
#include "trainer/settings/trial.h"

/* It points into itself and into argv, so it must stay where it was parsed. */
struct settings {
    struct flags *flags;
    struct image_flags image;
    struct string_list validation;
    const char *service, *validation_transform; /* either may be NULL */
    const char *layers;
    struct model_flags own_model;
    struct trial trial;
    bool check_file, refresh_files;
    int optimizer_kind, device_kind, overlap;
    int64_t epochs, max_gpus;
    int64_t threads, cluster_size; /* 0 if not given */
    double rank_timeout_s;
    struct mode_settings mode;

    const char *model_dir, *export_dir;
    const char *output_path, *staging_dir; /* either may be NULL */
    int64_t checkpoint_steps, keep_checkpoints;
    bool fresh, tensorboard;

    bool evaluate;
    const char *predict, *checkpoint; /* either may be NULL */

    json_t *adopted; /* the recipe that has filled in flags that were not given, or NULL */

    /* Completed by settings_apply. */
    struct millrace_options reading; /* the training data's, for a lone rank */
    struct image_job scored;         /* the images of validation and prediction */
    struct model model;
    struct optimizer optimizer;
    struct device_request device;
};

/* False means that the program should exit with *exit_code: the reason has been printed. Either
 * way the caller releases the settings. */
MUST_USE bool settings_parse(struct settings *settings, int argc, char *const *argv,
                             int *exit_code);
void settings_free(struct settings *settings);

/* Works out the last group of members again, after a change to the flags. */
MUST_USE enum status settings_apply(struct settings *settings, struct error *err);

/* Whether a checkpoint is to be scored, with no training. */
static inline bool settings_score_only(const struct settings *settings)
{
    return settings->evaluate || settings->predict;
}

/* --validation, or else --images_labels. */
const struct string_list *settings_scored_data(const struct settings *settings);
/* How to read that once through: in order, and unaugmented. */
struct millrace_options settings_scoring(const struct settings *settings);

/* The back end's threads, for a rank that has that many cores. */
size_t settings_threads(const struct settings *settings, size_t cores);
