/* `millrace train`: a SageMaker container's entry point. It turns the job into a host list and
 * flags, and runs millrace-launch. */
#include <inttypes.h>

#include "common/base/address.h"
#include "common/base/alloc.h"
#include "common/base/flags.h"
#include "common/base/log.h"
#include "common/base/sibling.h"
#include "tools/commands.h"
#include "tools/sagemaker/channels.h"
#include "tools/sagemaker/fabric.h"
#include "tools/sagemaker/results.h"
#include "tools/sagemaker/ssh.h"
#include "tools/sagemaker/stop_request.h"
#include "tools/sagemaker/watch.h"

struct options {
    struct flags *flags;
    bool dry_run;
    struct ssh_settings ssh;
    int64_t start_timeout_s, port, shutdown_port, muster_port;
};

static void declare(struct options *options)
{
    struct flags *flags = flags_create(
        "millrace train", "[FLAGS]",
        "Runs this host's part of a SageMaker training job, as the container's entry point. The\n"
        "job is read from /opt/ml, or from SAGEMAKER_BASE_DIR. Its hyperparameters are the\n"
        "trainer's flags.");
    *options = (struct options){.flags = flags,
                                .ssh = {"/usr/sbin/sshd", "/etc/millrace/ssh/key", 16022},
                                .start_timeout_s = 3600,
                                .port = 6000,
                                .shutdown_port = 16000,
                                .muster_port = 16001};
    flags_bool(flags, "dry_run", &options->dry_run,
               "check the job, print its roles and flags as JSON, and start nothing");
    flags_int(flags, "start_timeout", &options->start_timeout_s, 1, 999999999,
              "seconds to wait for the hosts' names to resolve, and then for the hosts");
    flags_string(flags, "ssh_key", "FILE", &options->ssh.key,
                 "the private key that all trainer hosts hold, if the job has no channel 'ssh'");
    flags_string(flags, "sshd", "FILE", &options->ssh.sshd, "the full path of OpenSSH's server");
    flags_int(flags, "ssh_port", &options->ssh.port, 1, ADDRESS_PORT_MAX,
              "sshd's port, when trainers are on several hosts");
    flags_int(flags, "port", &options->port, 1, ADDRESS_PORT_MAX,
              "the dispatcher's port; workers take the ports after it");
    flags_int(flags, "shutdown_port", &options->shutdown_port, 0, ADDRESS_PORT_MAX,
              "any TCP connection to this port stops the tier");
    flags_int(flags, "muster_port", &options->muster_port, 1, ADDRESS_PORT_MAX,
              "where the hosts meet, on the first trainer host");
}

static void build_command(const struct options *options, const struct sagemaker_job *job,
                          const char *scratch, struct string_list *argv)
{
    string_list_adopt(argv, sibling_program("millrace-launch"));
    string_list_adopt(argv, alloc_format("--hosts=%s/hosts", scratch));
    string_list_adopt(argv, alloc_format("--current_host=%s", roles_listed_name(&job->roles)));
    string_list_adopt(argv, alloc_format("--start_timeout=%" PRId64, options->start_timeout_s));
    string_list_adopt(argv, alloc_format("--reason_file=%s/" WATCH_REASON_FILE, scratch));
    string_list_adopt(argv, alloc_format("--ssh_flags=-F %s/" SSH_CLIENT_FILE, scratch));
    string_list_adopt(argv, fabric_mpirun_flag(&job->values));
    string_list_adopt(argv, alloc_format("--ranks_per_host=%" PRId64, job->ranks_per_host));
    flags_forward(options->flags, "port", argv);
    flags_forward(options->flags, "shutdown_port", argv);
    flags_forward(options->flags, "muster_port", argv);
    if (roles_alone(&job->roles))
        string_list_add(argv, "--bind=127.0.0.1");
    string_list_add_all(argv, &job->values.serve_flags);
    string_list_add(argv, "--");
    string_list_add_all(argv, &job->values.trainer_flags);
}

/* On the lead too: mpirun logs in to any host that it does not recognise as its own. */
static enum status start_sshd(const struct options *options, const struct sagemaker_job *job,
                              const struct scratch_folder *scratch, pid_t *sshd, struct error *err)
{
    if (!job->roles.trains || job->roles.trainers.count == 1)
        return STATUS_OK;
    char *channel = channels_folder(&job->tree, CHANNEL_SSH);
    char *key = channel ? alloc_format("%s/key", channel) : alloc_string(options->ssh.key);
    struct ssh_settings settings = options->ssh;
    settings.key = key;
    enum status st = ssh_start(&settings, scratch, sshd, err);
    free(key);
    free(channel);
    return st;
}

static enum status launch(const struct options *options, const struct sagemaker_job *job,
                          const struct scratch_folder *scratch, int *exit_code, struct error *err)
{
    const struct roles *roles = &job->roles;
    for (size_t i = 0; i < roles->host_list.count; i++)
        if (scratch_folder_write(scratch, "hosts", err, "%s\n", roles->host_list.items[i]) !=
            STATUS_OK)
            return error_status(err);
    struct string_list argv = {0};
    build_command(options, job, scratch->path, &argv);
    enum status st = watch_launcher(argv.items, roles->leads, scratch, exit_code, err);
    string_list_free(&argv);

    /* The model folder of a job that was stopped is collected too. */
    struct error lesser;
    enum status gathered = results_gather_rank_files(job->checkpoints, job->tree.model,
                                                     roles->leads, st == STATUS_OK ? err : &lesser);
    return st == STATUS_OK ? gathered : st;
}

static enum status run(const struct options *options, struct sagemaker_job *job, int *exit_code,
                       struct error *err)
{
    struct scratch_folder scratch = {0};
    pid_t sshd = 0;
    bool done = fabric_set_variables(job, err) == STATUS_OK &&
                scratch_folder_make(&scratch, err) == STATUS_OK &&
                start_sshd(options, job, &scratch, &sshd, err) == STATUS_OK &&
                fabric_await_names(&job->roles, options->start_timeout_s, &job->values.serve_flags,
                                   err) == STATUS_OK &&
                launch(options, job, &scratch, exit_code, err) == STATUS_OK;
    if (sshd > 0)
        ssh_stop(sshd);
    scratch_folder_remove(&scratch);
    return done ? STATUS_OK : error_status(err);
}

static int train(const struct options *options)
{
    stop_request_hold();
    struct sagemaker_job job;
    struct error err;
    enum status st = sagemaker_job_read(&job, &err);
    int failure = st == STATUS_OK ? EXIT_FAILURE : EXIT_USAGE;
    if (st == STATUS_OK && options->dry_run)
        sagemaker_job_print(&job);
    else if (st == STATUS_OK)
        st = run(options, &job, &failure, &err);
    if (st != STATUS_OK) {
        log_error("%s", err.message);
        if (!options->dry_run)
            results_write_failure(job.tree.output, err.message);
    }
    sagemaker_job_free(&job);
    return st == STATUS_OK ? EXIT_SUCCESS : failure;
}

int command_train(int argc, char **argv)
{
    struct options options;
    declare(&options);
    int exit_code;
    if (flags_parse(options.flags, argc, argv, &exit_code))
        exit_code = train(&options);
    flags_destroy(options.flags);
    return exit_code;
}
