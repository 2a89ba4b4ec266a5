/* picture.h: a tensor of an image whose pixels are not made yet. It knows where they will come from
 * and the one pass that will make them, so only what is left after the crops is decoded, at no
 * larger a scale than is of use, and a crop or a flip joins the resize before it.
 *
 * Its `stored` is DTYPE_OBJECT. Shares see each other's edits, so the optimiser lets a picture go
 * only where one step uses its pixels. An edit may reset the shape to [height, width, channels]. */
#pragma once

#include "common/array/tensor.h"
#include "worker/engine/image/decode.h"
#include "worker/engine/image/resize.h"
#include "worker/engine/image/warp.h"

/* A rectangle that may reach beyond the image. */
struct frame {
    int64_t top, left;
    uint64_t height, width;
};

static inline bool tensor_is_picture(const struct tensor *tensor)
{
    return tensor->stored == DTYPE_OBJECT && tensor->type != DTYPE_OBJECT;
}

/* A share of a picture, or a new one of an ordinary tensor of [height, width, channels]. */
struct tensor picture_of(const struct tensor *image);
/* Of one string, which decodes to that size. The options must give the channels. */
struct tensor picture_of_file(const struct tensor *file, const struct decode_options *options,
                              uint32_t height, uint32_t width);
/* Whether its shape is still the image's, but for leading sizes of 1. */
bool picture_is_upright(const struct tensor *image);
/* Whether an image between two passes may be so large. */
bool picture_may_have(uint64_t height, uint64_t width, uint64_t pixel_bytes);

/* Makes the pass that is waiting, if there is one, so that no later edit joins it. */
MUST_USE enum status picture_settle(struct tensor *image, struct error *err);

/* Crops, and fills whatever lies beyond the image with `value`. */
MUST_USE enum status picture_reframe(struct tensor *image, struct frame frame, float value,
                                     struct error *err);
/* With `takes_crop`, a crop that comes next has only its part made, which may round differently. */
MUST_USE enum status picture_resize(struct tensor *image, uint32_t height, uint32_t width,
                                    enum dtype type, struct resize_options options, bool takes_crop,
                                    struct error *err);
MUST_USE enum status picture_flip(struct tensor *image, struct image_flips flips,
                                  struct error *err);
MUST_USE enum status picture_warp(struct tensor *image, struct warp warp,
                                  const struct warp_options *options, struct error *err);
/* Makes it [channels, height, width]. No edit may follow. */
MUST_USE enum status picture_split(struct tensor *image, struct error *err);

/* These make the pixels: packed at `out`, or as an ordinary tensor in the picture's place. */
MUST_USE enum status picture_write(const struct tensor *image, void *out, struct error *err);
MUST_USE enum status picture_draw(struct tensor *image, struct error *err);
