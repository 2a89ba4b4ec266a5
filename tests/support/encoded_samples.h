/* encoded_samples.h: an image file of every kind that the decoder tells apart. */
#pragma once

#include "common/base/bytes.h"

struct encoded_sample {
    char name[48]; /* such as "420_progressive.jpg" */
    struct bytes file;
};

struct encoded_samples {
    struct encoded_sample *items;
    size_t count, capacity;
};

/* The same arguments give the same files. */
struct encoded_samples encoded_samples_make(uint32_t height, uint32_t width);
void encoded_samples_free(struct encoded_samples *samples);

/* There must be one of that name. */
struct span encoded_samples_find(const struct encoded_samples *samples, const char *name);
