/* Tries our Huffman decoder with the libjpeg that is loaded. A failure of any kind ends only the
 * child, which is also why nothing is freed. */
#include "worker/engine/image/codecs/huffman.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/log.h"

enum {
    SIDE = 128,
    CHANNELS = 3,
    MARGIN = 32, /* cropped from every side: a whole number of MCUs */
    PATIENCE_S = 10,
};

typedef JSAMPLE pixels[SIDE][SIDE * CHANNELS];

static bool suits, is_child;

static void fail(j_common_ptr jpeg)
{
    (void)jpeg;
    _exit(EXIT_FAILURE);
}

static struct jpeg_error_mgr *fatal_errors(void)
{
    static struct jpeg_error_mgr errors;
    jpeg_std_error(&errors);
    errors.error_exit = errors.output_message = fail;
    return &errors;
}

/* The subsampled image also has restart markers. */
static void encode_noise(int subsampling, unsigned char **file, unsigned long *size)
{
    struct jpeg_compress_struct jpeg = {.err = fatal_errors()};
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, file, size);
    jpeg.image_width = jpeg.image_height = SIDE;
    jpeg.input_components = CHANNELS;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = subsampling;
    jpeg.restart_interval = subsampling > 1 ? 5 : 0;
    jpeg_start_compress(&jpeg, TRUE);
    JSAMPLE row[SIDE * CHANNELS];
    for (unsigned seed = 1; jpeg.next_scanline < SIDE;) {
        for (size_t i = 0; i < sizeof row; i++)
            row[i] = (JSAMPLE)rand_r(&seed);
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){row}, 1);
    }
    jpeg_finish_compress(&jpeg);
}

/* False if ours was to do the work, and did not: only the library's decoder moves its input on. */
static bool decode_crop(const unsigned char *file, unsigned long size, bool with_ours, pixels out)
{
    struct jpeg_decompress_struct jpeg = {.err = fatal_errors()};
    JDIMENSION left = MARGIN, width = SIDE - 2 * MARGIN;
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, file, size);
    jpeg_read_header(&jpeg, TRUE);
    jpeg_start_decompress(&jpeg);
    jpeg_crop_scanline(&jpeg, &left, &width);
    const JOCTET *scan = jpeg.src->next_input_byte;
    uint32_t mcu_width = (uint32_t)jpeg.max_h_samp_factor * DCTSIZE;
    if (with_ours)
        huffman_take_over_avx2(&jpeg, left / mcu_width, (left + width) / mcu_width);
    jpeg_skip_scanlines(&jpeg, MARGIN);
    for (size_t y = MARGIN; y < SIDE - MARGIN; y++)
        jpeg_read_scanlines(&jpeg, &(JSAMPROW){out[y]}, 1);
    return !with_ours || (jpeg.src->next_input_byte == scan && !huffman_gave_up_avx2(&jpeg));
}

static bool gives_the_same_pixels(int subsampling)
{
    static pixels ours, theirs;
    unsigned char *file = NULL;
    unsigned long size = 0;
    encode_noise(subsampling, &file, &size);
    return decode_crop(file, size, false, theirs) && decode_crop(file, size, true, ours) &&
           memcmp(ours, theirs, sizeof ours) == 0;
}

static _Noreturn void be_the_child(void)
{
    sigset_t but_alarm;
    sigfillset(&but_alarm);
    sigdelset(&but_alarm, SIGALRM);
    sigprocmask(SIG_SETMASK, &but_alarm, NULL); /* the program's handlers must not run here */
    alarm(PATIENCE_S);
    prctl(PR_SET_DUMPABLE, 0);
    is_child = true;
    _exit(gives_the_same_pixels(1) && gives_the_same_pixels(2) ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void run_trial(void)
{
    pid_t child = fork();
    if (child == 0)
        be_the_child();
    int status = -1;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    suits = status == 0;
    if (!suits)
        log_info("libjpeg will decode JPEG's Huffman codes itself, which is slower");
}

bool huffman_suits_library_avx2(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (is_child)
        return true;
    pthread_once(&once, run_trial);
    return suits;
}
