/* Linked ahead of the worker's archive, it takes the place of huffman_trial_avx2.c. */
#include "worker/engine/image/codecs/huffman.h"

bool huffman_suits_library_avx2(void)
{
    return false;
}
