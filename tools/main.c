/* The `millrace` command: picks a subcommand. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/flags.h"
#include "common/base/log.h"
#include "common/base/version.h"
#include "tools/commands.h"

struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
};

static const struct command commands[] = {
    {"serve", command_serve, "run this host's share of a tier"},
    {"status", command_status, "show a tier's workers, jobs and rates, and whether it keeps up"},
    {"shutdown", command_shutdown, "stop a whole tier"},
    {"read", command_read, "pull batches from a tier, as a trainer would"},
    {"preview", command_preview, "draw a batch of images, after their transforms, as a PNG"},
    {"convert", command_convert, "turn IDX images and labels into TFRecord files"},
    {"inspect", command_inspect, "check every record of TFRecord files, and list their features"},
    {"cat", command_cat, "print records as JSON lines"},
    {"train", command_train, "run this host's part of a SageMaker training job"},
    {"hosts", command_hosts, "check a host list, and show each host's role"},
    {"muster", command_muster, "keep a job's launchers in touch, for millrace-launch"},
    {"unit", command_unit, "check the systemd units' environment file, or run a unit from it"},
    {NULL, NULL, NULL},
};

static void print_usage(FILE *out)
{
    fputs("Usage: millrace COMMAND [FLAGS]\n\n"
          "Millrace serves TFRecord files to trainers: every record once an epoch, in a\n"
          "repeatable order.\n\nCommands:\n",
          out);
    for (const struct command *command = commands; command->name; command++)
        fprintf(out, "  %-10s%s\n", command->name, command->summary);
    fputs("\n'millrace COMMAND --help' describes one.\n", out);
}

static int run(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    const char *name = argv[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(name, "--version") == 0) {
        puts("millrace " MILLRACE_VERSION);
        return EXIT_SUCCESS;
    }
    for (const struct command *command = commands; command->name; command++)
        if (strcmp(name, command->name) == 0)
            return command->run(argc - 1, argv + 1);
    log_error("unknown command '%s' (see 'millrace --help')", name);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    log_init("millrace", false);
    int exit_code = run(argc, argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) && exit_code == EXIT_SUCCESS) {
        log_error("write to standard output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return exit_code;
}
