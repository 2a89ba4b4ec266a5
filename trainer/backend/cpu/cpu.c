#include "trainer/backend/cpu/cpu.h"

#include <stdio.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "trainer/backend/cpu/schedule.h"
#include "trainer/backend/cpu/team.h"

struct cpu {
    struct host host;
    const struct kernels *kernels;
    struct team *team;
    struct network network;
    struct schedule passes[PASS_COUNT], update;
    float **scratch;         /* for each thread */
    struct metrics *metrics; /* for each task */
};

struct phase {
    const struct cpu *cpu;
    const struct cpu_step *step;
    const struct action *actions;
    size_t length, tasks;
    size_t piece_size;
};

static void run_actions(const struct phase *phase, const struct task *task)
{
    for (size_t i = 0; i < phase->length; i++)
        phase->actions[i].run(phase->actions[i].op, task);
}

static void run_in_pieces(const struct phase *phase, struct task task)
{
    struct range share = task_share(&task, task.examples.count, 1);
    struct task piece = {.count = (share.count - 1) / phase->piece_size + 1};
    for (; piece.index < piece.count; piece.index++) {
        task.examples = task_share(&piece, share.count, 1);
        task.examples.first += share.first;
        task.continuing = piece.index > 0;
        run_actions(phase, &task);
    }
}

static void run_task(void *context, size_t index, size_t thread)
{
    const struct phase *phase = context;
    struct task task = {
        .step = phase->step,
        .index = index,
        .count = phase->tasks,
        .examples = {0, phase->step->batch->count},
        .scratch = phase->cpu->scratch[thread],
    };
    if (phase->actions->kind == ACTION_BY_EXAMPLE)
        run_in_pieces(phase, task);
    else
        run_actions(phase, &task);
}

static enum status run_schedule(struct cpu *cpu, const struct schedule *schedule,
                                const struct cpu_step *step, struct error *err)
{
    enum status st = STATUS_OK;
    for (size_t at = 0; at < schedule->count && st == STATUS_OK;) {
        const struct action *first = &schedule->actions[at];
        size_t length = schedule_phase_length(schedule, at);
        struct phase phase = {cpu,
                              step,
                              first,
                              length,
                              first->kind == ACTION_BY_EXAMPLE ? step->groups : first->tasks,
                              schedule_piece_size(first, length)};
        if (first->kind == ACTION_START_EXCHANGE)
            st = host_start_exchange(&cpu->host, first->range, err);
        else if (first->kind == ACTION_FINISH_EXCHANGE)
            st = host_finish_exchange(&cpu->host, err);
        else
            team_run(cpu->team, phase.tasks, run_task, &phase);
        at += phase.length;
    }
    return st;
}

static enum status cpu_run(struct backend *backend, enum pass pass, const struct batch *batch,
                           float rate, struct error *err)
{
    struct cpu *cpu = (struct cpu *)backend;
    struct cpu_step step = {
        .host = &cpu->host,
        .kernels = cpu->kernels,
        .batch = batch,
        .images = cpu->network.images,
        .logits = cpu->network.logits,
        .groups = min_u64(cpu->network.tasks, batch->count),
        .metrics = cpu->metrics,
        .training = pass != PASS_EVALUATE,
        .updating = pass == PASS_TRAIN && !backend->config.exchange,
        .rate = rate,
    };
    if (run_schedule(cpu, &cpu->passes[pass], &step, err) != STATUS_OK)
        return error_status(err);
    for (size_t i = 0; i < step.groups; i++) {
        cpu->host.metrics.loss += cpu->metrics[i].loss;
        cpu->host.metrics.correct += cpu->metrics[i].correct;
        cpu->host.metrics.examples += cpu->metrics[i].examples;
    }
    return STATUS_OK;
}

static enum status cpu_update(struct backend *backend, float rate, struct error *err)
{
    static const struct batch empty;
    struct cpu *cpu = (struct cpu *)backend;
    struct cpu_step step = {
        .host = &cpu->host, .kernels = cpu->kernels, .batch = &empty, .rate = rate};
    return run_schedule(cpu, &cpu->update, &step, err);
}

static void cpu_destroy(struct backend *backend)
{
    struct cpu *cpu = (struct cpu *)backend;
    team_destroy(cpu->team);
    for (size_t i = 0; i < backend->config.threads; i++)
        free(cpu->scratch[i]);
    free(cpu->scratch);
    free(cpu->metrics);
    for (enum pass pass = 0; pass < PASS_COUNT; pass++)
        schedule_free(&cpu->passes[pass]);
    schedule_free(&cpu->update);
    network_free(&cpu->network);
    host_free(&cpu->host);
    free(cpu);
}

static void choose_kernels(struct cpu *cpu)
{
    const char *name = "portable vectors";
    cpu->kernels = &kernels_portable;
#ifdef __x86_64__
    enum cpu_level level = cpu_level();
    if (level != CPU_PLAIN) {
        name = level == CPU_AVX512 ? "AVX-512" : "AVX2";
        cpu->kernels = level == CPU_AVX512 ? &kernels_avx512 : &kernels_avx2;
    }
#endif
    struct backend *backend = &cpu->host.backend;
    snprintf(backend->description, sizeof backend->description, "the CPU (%s, %zu thread%s)", name,
             backend->config.threads, backend->config.threads == 1 ? "" : "s");
}

static void plan(struct cpu *cpu, const struct backend_config *config)
{
    struct network *network = &cpu->network;
    network_init(network, config);
    for (enum pass pass = 0; pass < PASS_COUNT; pass++)
        schedule_add_pass(&cpu->passes[pass], network, pass,
                          pass == PASS_TRAIN && config->exchange);
    schedule_add_update(&cpu->update, network);

    size_t scratch_floats = 0;
    for (const struct op *op = network->ops; op < network->ops + network->op_count; op++)
        scratch_floats =
            max_u64(scratch_floats, max_u64(op->scratch_floats, op->forks ? op->output.stride : 0));
    cpu->scratch = ALLOC_ARRAY(float *, config->threads);
    for (size_t i = 0; i < config->threads; i++)
        cpu->scratch[i] = host_alloc(scratch_floats);
    cpu->metrics = ALLOC_ARRAY(struct metrics, network->tasks);
}

enum status cpu_backend_create(const struct backend_config *config, struct backend **out,
                               struct error *err)
{
    static const struct backend_ops ops = {
        .destroy = cpu_destroy, .run = cpu_run, .update = cpu_update, HOST_COPY_OPS};
    struct team *team;
    if (host_check_memory(config, err) != STATUS_OK ||
        team_create(config->threads, &team, err) != STATUS_OK)
        return error_status(err);

    struct cpu *cpu = ALLOC(struct cpu);
    host_init(&cpu->host, &ops, config);
    cpu->team = team;
    choose_kernels(cpu);
    plan(cpu, config);
    *out = &cpu->host.backend;
    return STATUS_OK;
}

double cpu_backend_flops(const struct backend *backend)
{
    const struct network *network = &((const struct cpu *)backend)->network;
    double flops = 0;
    for (size_t i = 0; i < network->op_count; i++)
        flops += network->ops[i].flops;
    return flops;
}
