/* When our Huffman decoder steps in. test_decode.c compares its pixels with the library's. */
#include "tests/support/unit.h"

#include "common/base/cpu.h"
#include "tests/support/encoded_samples.h"
#include "worker/engine/image/codecs/huffman.h"

#if defined(__x86_64__) && __has_include(<jpegint.h>)
static bool takes_over_under(const char *notice)
{
    struct encoded_samples samples = encoded_samples_make(139, 187);
    struct span file = encoded_samples_find(&samples, "444.jpg");
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, file.data, file.size);
    jpeg_read_header(&jpeg, TRUE);
    jpeg_start_decompress(&jpeg);
    errors.jpeg_message_table = (const char *const[]){"Bogus message code %d", notice};
    errors.last_jpeg_message = 1;
    huffman_take_over_avx2(&jpeg, 0, 1);
    bool took_over = jpeg.client_data != NULL;
    jpeg_destroy_decompress(&jpeg);
    encoded_samples_free(&samples);
    return took_over;
}

UNIT_TEST(test_an_unknown_library_keeps_its_own_decoder)
{
    if (cpu_level() < CPU_AVX2)
        skip();
    assert_true(takes_over_under("Copyright (C) 1991-2023 The libjpeg-turbo Project"));
    assert_false(takes_over_under("Copyright (C) 1991-2099 The libjpeg-turbo Project"));
    assert_false(takes_over_under("Copyright (C) 1991-2019 The libjpeg-turbo Project"));
    assert_false(takes_over_under("Copyright (C) 2024, Thomas G. Lane, Guido Vollbeding"));
}
#else
UNIT_TEST(test_an_unknown_library_keeps_its_own_decoder)
{
    skip();
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_unknown_library_keeps_its_own_decoder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
