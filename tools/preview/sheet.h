/* sheet.h: draws a batch of images as a contact sheet, in rows, with each label under its image. */
#pragma once

#include "client/image_job.h"
#include "common/format/image/image.h"

struct sheet_batch {
    const float *pixels;
    const int64_t *labels; /* may be NULL */
    uint32_t count;        /* at least one */
    struct image_shape shape;
    bool channels_first;
};

/* Values from 0 to 1 go from black to white. If any lie outside, the batch's own range does.
 * Small images are magnified. `columns` may be 0, for a sheet that is about square.
 * The sheet is RGB, and the caller frees its data. */
MUST_USE enum status sheet_draw(const struct sheet_batch *batch, uint32_t columns,
                                struct image *sheet, struct error *err);
