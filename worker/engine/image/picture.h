/* picture.h: an image on its way through a transform. Decoding waits until pixels are needed, so
 * that only what is left after the crops is decoded, and at no larger a scale than is of use. */
#pragma once

#include "worker/engine/image/decode.h"
#include "worker/engine/image/resize.h"
#include "worker/engine/image/warp.h"

struct picture {
    struct image image; /* without data until it is decoded */
    struct span encoded;
    struct decode_options decoding;
    bool may_reduce;

    struct bytes *canvases; /* two, used in turn */
    size_t canvases_used;
    /* The next call that makes pixels puts them here, unless it is NULL. */
    void *destination;
};

/* A rectangle that may reach beyond the image. */
struct frame {
    int64_t top, left;
    uint64_t height, width;
};

bool frame_is_inside(struct frame frame, uint64_t height, uint64_t width);

/* Reads the header alone. The caller has set `decoding`'s channels and type. */
void picture_from_encoded(struct picture *picture, struct span encoded,
                          const struct image_header *header);
/* Unset pixels, of the channels and type that `image` has. */
MUST_USE enum status picture_canvas(struct picture *picture, uint64_t height, uint64_t width,
                                    struct image *canvas, struct error *err);

/* Crops, and fills whatever lies beyond the image with `value`. */
MUST_USE enum status picture_reframe(struct picture *picture, struct frame frame, float value,
                                     struct error *err);
/* Makes only `part` of the resized image, which must lie inside it. */
MUST_USE enum status picture_resize(struct picture *picture, uint32_t height, uint32_t width,
                                    struct frame part, struct resize_options options,
                                    struct error *err);
MUST_USE enum status picture_flip(struct picture *picture, struct image_flips flips,
                                  struct error *err);
MUST_USE enum status picture_warp(struct picture *picture, struct warp warp,
                                  const struct warp_options *options, struct error *err);

/* Leaves the pixels at `row`, packed. */
MUST_USE enum status picture_write(struct picture *picture, void *row, bool as_planes,
                                   struct error *err);
