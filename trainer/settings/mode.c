#include "trainer/settings/mode.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "common/base/alloc.h"
#include "common/base/log.h"

/* Keras' default for each optimizer but plain SGD. */
#define KERAS_LEARNING_RATE 0.001
#define SGD_DEFAULT_RATE_MIN 0.1

enum {
    COUNT_MAX = 1000000000
};

const char *const mode_names[] = {"all-reduce", "downpour", "easgd"};

void mode_declare(struct mode_settings *settings, struct flags *flags)
{
    *settings = (struct mode_settings){.masters = 1,
                                       .sync_every = 1,
                                       .worker_learning_rate = -1,
                                       .elastic_force = 0.9,
                                       .elastic_lr = -1,
                                       .patience = -1};
    flags_section(flags, "Training modes");
    flags_string(flags, "mode", "MODE", &settings->name,
                 "all-reduce, downpour (or sgd) or easgd. In the last two rank 0 holds the weights "
                 "and the others train (default all-reduce, or downpour with one of the next four "
                 "flags)");
    flags_int(flags, "sync_every", &settings->sync_every, 1, COUNT_MAX,
              "a worker's steps between exchanges with rank 0");
    flags_bool(flags, "synchronous", &settings->synchronous,
               "rank 0 waits for every worker's update, and sums them");
    flags_choice(flags, "worker_optimizer", &settings->worker_kind, optimizer_choices,
                 "the update rule of the workers' own steps");
    flags_double(flags, "worker_learning_rate", &settings->worker_learning_rate, 0, 1e30,
                 "its step size (default for sgd 1 / --sync_every, but at least 0.1; else 0.001)");
    flags_bool(flags, "easgd", &settings->easgd, "elastic averaging: the same as --mode easgd");
    flags_double(flags, "elastic_force", &settings->elastic_force, 0, 1,
                 "an exchange moves each side this share of the way, divided by the workers");
    flags_double(flags, "elastic_lr", &settings->elastic_lr, 0, 1e30,
                 "--worker_learning_rate, for easgd alone");
    flags_double(flags, "elastic_momentum", &settings->elastic_momentum, 0, 1,
                 "Nesterov momentum for the workers' sgd in easgd");
    flags_int(flags, "masters", &settings->masters, 1, COUNT_MAX, "must be 1");
    flags_int(flags, "early_stopping", &settings->patience, 0, COUNT_MAX,
              "finish once this many epochs in a row have not lowered the best validation loss");
}

static enum status parse_mode(const char *name, enum mode *mode, struct error *err)
{
    static const struct {
        const char *name;
        enum mode mode;
    } spellings[] = {
        {"all-reduce", MODE_ALL_REDUCE}, {"all_reduce", MODE_ALL_REDUCE},
        {"allreduce", MODE_ALL_REDUCE},  {"downpour", MODE_DOWNPOUR},
        {"sgd", MODE_DOWNPOUR},          {"easgd", MODE_ELASTIC},
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (strcasecmp(name, spellings[i].name) == 0) {
            *mode = spellings[i].mode;
            return STATUS_OK;
        }
    }
    return error_set(err, STATUS_INVALID,
                     "--mode takes all-reduce, downpour (or sgd) or easgd, not '%s'", name);
}

/* The first flag given that means something only where there is a master, or NULL. */
static const char *find_worker_flag(const struct flags *flags)
{
    static const char *const names[] = {"sync_every", "worker_optimizer", "worker_learning_rate"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (flags_given(flags, names[i]))
            return names[i];
    return NULL;
}

static enum status choose_mode(struct mode_settings *settings, const struct flags *flags,
                               struct error *err)
{
    const char *worker_flag = find_worker_flag(flags);
    if (!settings->name) {
        settings->mode = settings->easgd                        ? MODE_ELASTIC
                         : worker_flag || settings->synchronous ? MODE_DOWNPOUR
                                                                : MODE_ALL_REDUCE;
        return STATUS_OK;
    }
    if (parse_mode(settings->name, &settings->mode, err) != STATUS_OK)
        return error_status(err);
    if (settings->easgd && settings->mode != MODE_ELASTIC)
        return error_set(err, STATUS_INVALID, "--easgd contradicts --mode %s", settings->name);
    if (worker_flag && settings->mode == MODE_ALL_REDUCE)
        return error_set(err, STATUS_INVALID, "--%s goes with --mode downpour or easgd",
                         worker_flag);
    return STATUS_OK;
}

/* One step of SGD at rate 1 changes the weights by the gradient itself. Several in a row at that
 * rate wreck a model, so they share it. */
static double default_worker_rate(const struct mode_settings *settings)
{
    if (settings->worker_kind != OPTIMIZER_SGD)
        return KERAS_LEARNING_RATE;
    return fmax(1 / (double)settings->sync_every, SGD_DEFAULT_RATE_MIN);
}

static struct optimizer worker_optimizer(const struct mode_settings *settings)
{
    bool elastic = settings->mode == MODE_ELASTIC;
    double rate = elastic && settings->elastic_lr >= 0 ? settings->elastic_lr
                                                       : settings->worker_learning_rate;
    struct optimizer worker = {.kind = (enum optimizer_kind)settings->worker_kind,
                               .learning_rate = rate >= 0 ? rate : default_worker_rate(settings)};
    if (elastic && settings->elastic_momentum > 0) {
        worker.kind = OPTIMIZER_NESTEROV;
        worker.momentum = settings->elastic_momentum;
    }
    return worker;
}

enum status mode_check(struct mode_settings *settings, const struct flags *flags, bool validating,
                       struct error *err)
{
    if (choose_mode(settings, flags, err) != STATUS_OK)
        return error_status(err);
    bool elastic = settings->mode == MODE_ELASTIC;
    const char *conflict = NULL;
    if (settings->masters != 1)
        conflict =
            "--masters must be 1; --mode all-reduce spreads the master's work over all ranks";
    else if (settings->patience >= 0 && !validating)
        conflict = "--early_stopping watches the validation loss, so it needs --validation";
    else if (elastic && settings->elastic_momentum > 0 && settings->worker_kind != OPTIMIZER_SGD)
        conflict = "--elastic_momentum goes with --worker_optimizer sgd";
    else if (elastic && flags_given(flags, "elastic_lr") &&
             flags_given(flags, "worker_learning_rate"))
        conflict = "--elastic_lr and --worker_learning_rate set the same thing; give one";
    if (conflict)
        return error_set(err, STATUS_INVALID, "%s", conflict);
    settings->worker = worker_optimizer(settings);
    return STATUS_OK;
}

char *mode_describe(const struct mode_settings *settings)
{
    if (settings->mode == MODE_ALL_REDUCE)
        return alloc_string(mode_names[MODE_ALL_REDUCE]);
    const struct optimizer *worker = &settings->worker;
    char momentum[48] = "", force[48] = "";
    if (worker->momentum > 0)
        snprintf(momentum, sizeof momentum, " with momentum %g", worker->momentum);
    if (settings->mode == MODE_ELASTIC)
        snprintf(force, sizeof force, ", force %g", settings->elastic_force);
    return alloc_format("%s %s (an exchange every %" PRId64 " step%s of %s at %g%s%s)",
                        settings->synchronous ? "synchronous" : "asynchronous",
                        mode_names[settings->mode], settings->sync_every,
                        settings->sync_every == 1 ? "" : "s", optimizer_names[worker->kind],
                        worker->learning_rate, momentum, force);
}

static void warn_if_given(const struct flags *flags, const char *name, const char *why)
{
    if (flags_given(flags, name))
        log_warning("--%s has no effect %s", name, why);
}

void mode_announce(const struct mode_settings *settings, const struct flags *flags, uint32_t ranks)
{
    if (settings->mode != MODE_ELASTIC) {
        warn_if_given(flags, "elastic_force", "without --easgd");
        warn_if_given(flags, "elastic_lr", "without --easgd");
        warn_if_given(flags, "elastic_momentum", "without --easgd");
    }
    if (settings->mode == MODE_ALL_REDUCE)
        return;
    if (!mode_has_master(settings, ranks)) {
        log_warning("%s needs a second rank; this one trains alone, with --optimizer",
                    mode_names[settings->mode]);
        return;
    }
    char *description = mode_describe(settings);
    log_info("rank 0 holds the weights, and %" PRIu32 " worker%s by %s", ranks - 1,
             ranks == 2 ? " trains" : "s train", description);
    free(description);
    warn_if_given(flags, "checkpoint_steps", "in this mode, which saves after each epoch");
    if (settings->mode == MODE_ELASTIC) {
        warn_if_given(flags, "optimizer", "in easgd; see --worker_optimizer");
        warn_if_given(flags, "learning_rate", "in easgd; see --elastic_lr");
    }
}
