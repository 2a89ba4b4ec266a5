/* `millrace serve`: one host's share of a tier. It owns the host's shutdown port, so that the port
 * stays open while a daemon restarts and after all have gone. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/base/heap.h"
#include "common/base/log.h"
#include "common/daemon/notify.h"
#include "common/daemon/tier_control.h"
#include "tools/commands.h"
#include "tools/serve/plan.h"
#include "tools/serve/supervisor.h"
#include "tools/serve/tier_watch.h"

/* Counted from a request to stop, by when everything must be gone within two seconds. */
enum {
    RELAY_TIMEOUT_MS = 1000,
    ASK_AFTER_MS = 1200, /* not sooner, or the dispatcher might not have told the other hosts */
    KILL_AFTER_MS = 1800
};

enum {
    TICK_MS = 200
};

static const int stop_signals[] = {SIGTERM, SIGINT};

/* Passes a request on to the dispatcher, from another thread. */
struct relay {
    uv_work_t work;
    char reason[256];
    enum status status;
    struct error err;
};

struct serve {
    const struct plan *plan;
    uv_loop_t loop;
    uv_signal_t signals[COUNT_OF(stop_signals)];
    struct shutdown_port *port;
    struct supervisor *supervisor;
    struct relay relay;
    uv_timer_t ticker;
    struct tier_watch *watch; /* only on a host with no daemon to hear of a shutdown through */
    bool stopping;
    int exit_code;
};

/* Leaves the rest of the tier alone, and so has no reason to linger. */
static void stop_this_host(struct serve *serve)
{
    serve->stopping = true;
    shutdown_port_close(serve->port);
    supervisor_stop(serve->supervisor, 0, KILL_AFTER_MS);
}

static void stop_with_the_tier(struct serve *serve, uint64_t ask_after_ms)
{
    serve->stopping = true;
    notify_stopping("the tier was shut down");
    shutdown_port_linger(serve->port);
    supervisor_stop(serve->supervisor, ask_after_ms, KILL_AFTER_MS);
}

static void on_signal(uv_signal_t *handle, int number)
{
    log_info("stopping this host's daemons on %s", number == SIGINT ? "SIGINT" : "SIGTERM");
    notify_stopping("stopped on a signal");
    stop_this_host(handle->data);
}

static void run_relay(uv_work_t *work)
{
    struct serve *serve = work->data;
    serve->relay.status =
        tier_control_shutdown(serve->plan->credentials, serve->plan->dispatcher,
                              serve->relay.reason, RELAY_TIMEOUT_MS, &serve->relay.err);
}

static void on_relayed(uv_work_t *work, int status)
{
    (void)status;
    struct serve *serve = work->data;
    if (serve->relay.status != STATUS_OK) {
        log_warning("%s; stopping this host's daemons all the same", serve->relay.err.message);
        supervisor_stop(serve->supervisor, 0, KILL_AFTER_MS);
    }
}

static void on_request(void *context, const char *reason)
{
    struct serve *serve = context;
    log_info("shutting down the tier: %s", reason);
    snprintf(serve->relay.reason, sizeof serve->relay.reason, "%s", reason);
    serve->relay.work.data = serve;
    uv_queue_work(&serve->loop, &serve->relay.work, run_relay, on_relayed);
    stop_with_the_tier(serve, ASK_AFTER_MS);
}

static void on_serving(void *context)
{
    struct serve *serve = context;
    printf("serving: %s\n", serve->plan->summary);
    fflush(stdout);
    notify_ready("%s", serve->plan->summary);
}

static void on_failed(void *context, const struct error *err)
{
    struct serve *serve = context;
    log_error("%s", err->message);
    serve->exit_code = err->status == STATUS_INVALID ? EXIT_USAGE : EXIT_FAILURE;
    stop_this_host(serve);
}

static void on_finished(void *context, size_t child)
{
    struct serve *serve = context;
    bool was_dispatcher = serve->plan->has_dispatcher && child == 0;
    log_info("%s has stopped", serve->plan->children[child].name);
    if (was_dispatcher || supervisor_running(serve->supervisor) == 0)
        stop_with_the_tier(serve, 0);
}

static void on_tick(uv_timer_t *timer)
{
    struct serve *serve = timer->data;
    struct error why;
    notify_alive();
    if (!serve->watch || serve->stopping || tier_watch_poll(serve->watch, &why) == STATUS_OK)
        return;
    if (why.status == STATUS_STOPPED) {
        log_info("stopping: %s", why.message);
        stop_with_the_tier(serve, 0);
    } else {
        on_failed(serve, &why);
    }
}

static void start_ticking(struct serve *serve)
{
    if (serve->plan->child_count == 0)
        serve->watch = tier_watch_create(serve->plan->credentials, serve->plan->dispatcher);
    uv_timer_init(&serve->loop, &serve->ticker);
    serve->ticker.data = serve;
    uv_timer_start(&serve->ticker, on_tick, 0, TICK_MS);
    uv_unref((uv_handle_t *)&serve->ticker);
}

/* The handles do not hold the loop open, and so a signal can still cut the linger short. */
static void watch_signals(struct serve *serve)
{
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        uv_signal_init(&serve->loop, &serve->signals[i]);
        serve->signals[i].data = serve;
        uv_signal_start(&serve->signals[i], on_signal, stop_signals[i]);
        uv_unref((uv_handle_t *)&serve->signals[i]);
    }
}

static void close_loop(struct serve *serve)
{
    /* Closing the handles restores the default action, by which a late signal would kill us. */
    sigset_t late;
    sigemptyset(&late);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        sigaddset(&late, stop_signals[i]);
    pthread_sigmask(SIG_BLOCK, &late, NULL);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        uv_close((uv_handle_t *)&serve->signals[i], NULL);
    uv_close((uv_handle_t *)&serve->ticker, NULL);
    uv_run(&serve->loop, UV_RUN_DEFAULT);
    uv_loop_close(&serve->loop);
    tier_watch_destroy(serve->watch);
}

static int run(const struct plan *plan)
{
    struct serve serve = {.plan = plan};
    struct error err;
    int failure = uv_loop_init(&serve.loop);
    if (failure) {
        log_error("start the event loop: %s", uv_strerror(failure));
        return EXIT_FAILURE;
    }
    watch_signals(&serve);
    start_ticking(&serve);
    daemon_settings_warn_if_open(&plan->daemon);
    const struct shutdown_guard guard = {plan->allowed, plan->credentials, plan->published};
    /* First, since a predecessor that still has this port may still have the daemons' too. */
    if (shutdown_port_open(&serve.loop, plan->daemon.bind, &plan->shutdown, guard, on_request,
                           &serve, &serve.port, &err) == STATUS_OK) {
        const struct supervisor_events events = {
            .context = &serve, .serving = on_serving, .failed = on_failed, .finished = on_finished};
        serve.supervisor =
            supervisor_create(&serve.loop, plan->children, plan->child_count, &events);
        uv_run(&serve.loop, UV_RUN_DEFAULT);
        supervisor_destroy(serve.supervisor);
    } else {
        log_error("%s", err.message);
        serve.exit_code = EXIT_FAILURE;
    }
    close_loop(&serve);
    return serve.exit_code;
}

int command_serve(int argc, char **argv)
{
    struct plan plan;
    int exit_code;
    if (plan_from_arguments(&plan, argc, argv, &exit_code)) {
        log_init("millrace serve", true);
        heap_fit_rlimits(1);
        notify_init();
        exit_code = run(&plan);
    }
    plan_free(&plan);
    return exit_code;
}
