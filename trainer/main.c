/* millrace-trainer: trains a model on batches from a tier, or scores a checkpoint. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/base/heap.h"
#include "common/base/log.h"
#include "trainer/ranks/launcher.h"
#include "trainer/ranks/stop.h"
#include "trainer/ranks/tasks.h"
#include "trainer/run/scoring.h"
#include "trainer/run/training.h"
#include "trainer/setup/agreement.h"
#include "trainer/setup/model_file.h"

/* Rank 0 speaks for the job. The others only warn, under their own names. */
static void name_this_rank(const struct ranks *ranks)
{
    if (ranks->rank == 0)
        return;
    char name[64];
    snprintf(name, sizeof name, "millrace-trainer rank %u", ranks->rank);
    log_init(name, false);
    log_set_level(LOG_LEVEL_WARNING);
}

static enum status run_job(struct settings *settings, const struct ranks *ranks, struct error *err)
{
    if (agreement_check_flags(settings, ranks, err) != STATUS_OK ||
        model_file_read(settings, ranks, err) != STATUS_OK)
        return error_status(err);
    if (settings_score_only(settings))
        return scoring_run(settings, ranks, err);
    enum status st = settings->own_model.file
                         ? ranks_agree(ranks, settings_apply(settings, err), err)
                         : model_file_recall(settings, ranks, err);
    return st == STATUS_OK ? training_run(settings, ranks, err) : st;
}

static int run_rank(struct settings *settings)
{
    heap_keep_large_buffers();
    stop_catch_signals();
    signal(SIGXFSZ, SIG_IGN); /* so that the write fails, and names its file */
    struct ranks ranks;
    struct error err;
    enum status st = ranks_join(settings->rank_timeout_s, &ranks, &err);
    name_this_rank(&ranks);
    if (st == STATUS_OK)
        st = run_job(settings, &ranks, &err);
    if (st != STATUS_OK && ranks.rank == 0)
        log_error("%s", err.message);
    ranks_leave(&ranks);
    return st == STATUS_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* A reader that leaves must not kill the run before it has saved. And the number of a closed stream
 * would go to the next file opened, which would then get the log. */
static void guard_standard_streams(void)
{
    signal(SIGPIPE, SIG_IGN);
    int spare = open("/dev/null", O_RDWR);
    while (spare >= 0 && spare <= STDERR_FILENO)
        spare = dup(spare);
    if (spare >= 0)
        close(spare);
}

int main(int argc, char **argv)
{
    guard_standard_streams();
    log_init("millrace-trainer", false);
    static struct settings settings;
    int exit_code;
    if (settings_parse(&settings, argc, argv, &exit_code))
        exit_code = settings.cluster_size > 1 && !tasks_use_mpi()
                        ? launcher_run((uint32_t)settings.cluster_size, settings.flags)
                        : run_rank(&settings);
    settings_free(&settings);
    return exit_code;
}
