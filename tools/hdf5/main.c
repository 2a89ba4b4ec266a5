/* millrace-hdf5: runs libhdf5 for the program that started it; see common/format/hdf5/library.h. */
#include <hdf5.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/hdf5/answers.h"
#include "tools/hdf5/plugins.h"

enum {
    CHANNEL = STDIN_FILENO,
    EXIT_USAGE = 2,
};

#define MEMORY_BYTES_MAX ((rlim_t)8 << 30)

/* A crash is an answer like any other here, so it leaves no core file. */
static void confine(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    const int fatal[] = {SIGPROF, SIGSEGV, SIGBUS, SIGFPE};
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        signal(fatal[i], SIG_DFL);
    closefrom(STDERR_FILENO + 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
    setrlimit(RLIMIT_AS, &(struct rlimit){MEMORY_BYTES_MAX, MEMORY_BYTES_MAX});
#endif
    unsetenv("HDF5_VDS_PREFIX"); /* or the library would read other sources than were checked */
    H5dont_atexit();
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    H5PLset_loading_state(H5PL_FILTER_PLUGIN);
    plugins_register();
}

static bool reply(const struct hdf5_question *question)
{
    struct bytes answer = {0};
    struct error err;
    bool sent = answer_question(CHANNEL, question, &answer, &err) == STATUS_OK
                    ? hdf5_channel_send(CHANNEL, HDF5_ANSWER, answer.data, answer.size)
                    : hdf5_channel_send(CHANNEL, HDF5_FAILURE, err.message, strlen(err.message));
    bytes_free(&answer);
    return sent;
}

static int serve(struct bytes *body)
{
    for (enum hdf5_message kind; hdf5_channel_receive(CHANNEL, &kind, body);) {
        const struct hdf5_question *question = (const struct hdf5_question *)body->data;
        if (body->size != sizeof *question || question->version != HDF5_CHANNEL_VERSION) {
            fputs("millrace-hdf5: the program that started this is of another release\n", stderr);
            return EXIT_FAILURE;
        }
        if (!reply(question))
            break;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    (void)argv;
    struct stat channel;
    if (argc > 1 || fstat(CHANNEL, &channel) != 0 || !S_ISSOCK(channel.st_mode)) {
        fputs("millrace-hdf5 is started by millrace-worker and millrace, to read HDF5 files.\n"
              "To see what one holds, run: millrace inspect FILE\n",
              stderr);
        return EXIT_USAGE;
    }
    confine();
    struct bytes body = {0};
    /* Without a leak check, which would report what the library drops after damage. */
    _exit(serve(&body));
}
