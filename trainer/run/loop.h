/* loop.h: the epochs: train, validate, report and save. */
#pragma once

#include "trainer/checkpoint/saver.h"
#include "trainer/model_dir/mirror.h"
#include "trainer/report/epoch_log.h"
#include "trainer/setup/rank_context.h"

struct loop {
    const struct rank_context *context;
    struct feed *training;   /* NULL on a master */
    struct feed *validation; /* or NULL */
    struct run_state state;
    /* Rank 0 alone has these. */
    const char *folder;    /* --model_dir, or where it is staged */
    struct mirror *mirror; /* NULL if --model_dir is local */
    struct saver *saver;
    struct epoch_log *epoch_log;
};

/* Whether it has had its --epochs, or has stopped early. */
bool loop_is_finished(const struct loop *loop);

/* Goes on from loop->state. Whatever stops it, the steps taken are saved if that can be done:
 * with a master, only whole epochs can. */
MUST_USE enum status loop_run(struct loop *loop, struct error *err);
