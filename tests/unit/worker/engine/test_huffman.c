/* When our Huffman decoder steps in. test_decode.c compares its pixels with the library's. */
#include "tests/support/unit.h"

#include <dlfcn.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/cpu.h"
#include "tests/support/encoded_samples.h"
#include "worker/engine/image/codecs/huffman.h"

#if defined(__x86_64__) && __has_include(<jpegint.h>)
/* What a later libjpeg might do once its decoder has been replaced. */
static enum {
    WORKS,
    CRASHES,
    GIVES_OTHER_PIXELS
} library;

JDIMENSION jpeg_read_scanlines(j_decompress_ptr jpeg, JSAMPARRAY rows, JDIMENSION most)
{
    __typeof__(jpeg_read_scanlines) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "jpeg_read_scanlines");
    JDIMENSION count = real(jpeg, rows, most);
    if (jpeg->client_data && library == CRASHES)
        raise(SIGKILL);
    if (jpeg->client_data && library == GIVES_OTHER_PIXELS)
        rows[0][0]++;
    return count;
}

static bool takes_over(void)
{
    struct encoded_samples samples = encoded_samples_make(139, 187);
    struct span file = encoded_samples_find(&samples, "444.jpg");
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, file.data, file.size);
    jpeg_read_header(&jpeg, TRUE);
    jpeg_start_decompress(&jpeg);
    huffman_take_over_avx2(&jpeg, 0, 1);
    return jpeg.client_data != NULL;
}

UNIT_TEST(avx2_takes_over_only_from_a_library_that_it_suits)
{
    if (cpu_level() < CPU_AVX2)
        skip();
    for (library = WORKS; library <= GIVES_OTHER_PIXELS; library++) {
        pid_t child = fork(); /* since a process tries its library only once */
        if (child == 0)
            _exit(takes_over() == (library == WORKS) ? EXIT_SUCCESS : EXIT_FAILURE);
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
}
#else
UNIT_TEST(avx2_takes_over_only_from_a_library_that_it_suits)
{
    skip();
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(avx2_takes_over_only_from_a_library_that_it_suits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
