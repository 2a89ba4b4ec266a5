/* huffman.h: a faster entropy decoder for sequential JPEG, which takes the place of libjpeg's.
 * That step is most of the time that a photograph takes, and a crop cannot leave it out. This one
 * reads two coefficients with each look in a table, and only measures the blocks outside the crop.
 * It knows sound data alone: on any other, start again without it. Needs CPU_AVX2. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include <jpeglib.h>

/* Taking over replaces a function in a struct that is private to libjpeg, and no release promises
 * to keep that as it is. So it is first tried on sample images, once, in a child process. This is
 * true only if that gave the library's own pixels. */
bool huffman_suits_library_avx2(void);

/* Call it after jpeg_start_decompress(), before any row is read or skipped. Blocks are filled in
 * only for the MCUs of each row from `first` up to `end`. It leaves alone an image or a library
 * that it does not suit. Its memory is the image's, and it takes `client_data`, which must be NULL.
 */
void huffman_take_over_avx2(struct jpeg_decompress_struct *jpeg, uint32_t first, uint32_t end);

/* Whether it took over, and the rows read since are not to be trusted. */
bool huffman_gave_up_avx2(const struct jpeg_decompress_struct *jpeg);
