#include "worker/engine/image/pixels/taps.h"

#include <math.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "worker/engine/image/pixels/kernels.h"

struct axis {
    uint32_t from, to;   /* the lengths of the source and the result */
    float start, extent; /* of the source's area */
    bool flips;
};

static uint32_t clamp_index(double index, uint32_t length)
{
    return index > 0 ? index < length ? (uint32_t)index : length - 1 : 0;
}

/* Source pixels to one of the result. Here and in the next two, floats round as TensorFlow's. */
static float scale_of(const struct axis *axis, enum resize_grid grid)
{
    if (grid == RESIZE_CORNERS && axis->to > 1)
        return (float)(axis->from - 1) / (float)(axis->to - 1);
    return axis->extent / (float)axis->to;
}

static float coordinate_of(const struct axis *axis, enum resize_grid grid, uint32_t index)
{
    float offset = ((float)index + (grid == RESIZE_EDGES ? 0.5F : 0)) * scale_of(axis, grid);
    return axis->start + offset;
}

static struct tap_run nearest_run(const struct axis *axis, enum resize_grid grid, uint32_t index,
                                  float *weights)
{
    float coordinate = coordinate_of(axis, grid, index);
    weights[0] = 1;
    return (struct tap_run){
        clamp_index(grid == RESIZE_CORNERS ? roundf(coordinate) : coordinate, axis->from), 1};
}

static struct tap_run bilinear_run(const struct axis *axis, enum resize_grid grid, uint32_t index,
                                   float *weights)
{
    float coordinate = coordinate_of(axis, grid, index) - (grid == RESIZE_EDGES ? 0.5F : 0);
    uint32_t first = clamp_index(coordinate, axis->from);
    bool between = coordinate > (float)first && first + 1 < axis->from;
    weights[1] = between ? coordinate - (float)first : 0;
    weights[0] = 1 - weights[1];
    return (struct tap_run){first, between ? 2 : 1};
}

static double reach_of(const struct axis *axis)
{
    double scale = (double)axis->extent / axis->to;
    return scale > 1 ? scale : 1;
}

/* A triangle, cut off at the source's ends. */
static struct tap_run antialiased_run(const struct axis *axis, uint32_t index, float *weights)
{
    double reach = reach_of(axis), sum = 0;
    double centre = axis->start + (index + 0.5) * axis->extent / axis->to - 0.5;
    uint32_t first = clamp_index(floor(centre - reach) + 1, axis->from);
    uint32_t count = clamp_index(ceil(centre + reach) - 1, axis->from) - first + 1;
    for (uint32_t i = 0; i < count; i++)
        sum += weights[i] = (float)(reach - fabs(first + i - centre));
    for (uint32_t i = 0; i < count; i++)
        weights[i] = count == 1 ? 1 : (float)(weights[i] / sum);
    return (struct tap_run){first, count};
}

static struct taps taps_of(struct axis axis, const struct resize_options *options)
{
    enum resize_method method = options->method;
    if (!(options->area.height > 0 && options->area.width > 0)) {
        axis.start = 0;
        axis.extent = (float)axis.from;
    }
    struct taps taps = {.length = axis.to, .first = UINT32_MAX};
    taps.stride = method == RESIZE_ANTIALIASED ? (size_t)(2 * reach_of(&axis)) + 2 : 2;
    taps.runs = ALLOC_ARRAY(struct tap_run, axis.to);
    taps.weights = ALLOC_ARRAY(float, taps.stride *axis.to);
    for (uint32_t i = 0; i < axis.to; i++) {
        uint32_t index = axis.flips ? axis.to - 1 - i : i;
        float *weights = taps_weights(&taps, i);
        struct tap_run run =
            method == RESIZE_NEAREST    ? nearest_run(&axis, options->grid, index, weights)
            : method == RESIZE_BILINEAR ? bilinear_run(&axis, options->grid, index, weights)
                                        : antialiased_run(&axis, index, weights);
        taps.runs[i] = run;
        taps.most = (uint32_t)max_u64(taps.most, run.count);
        taps.first = (uint32_t)min_u64(taps.first, run.first);
        taps.end = (uint32_t)max_u64(taps.end, run.first + run.count);
    }
    return taps;
}

struct taps taps_of_rows(const struct image *from, const struct image *to,
                         const struct resize_options *options)
{
    return taps_of((struct axis){from->height, to->height, options->area.top, options->area.height,
                                 options->flips.up_down},
                   options);
}

struct taps taps_of_columns(const struct image *from, const struct image *to,
                            const struct resize_options *options)
{
    return taps_of((struct axis){from->width, to->width, options->area.left, options->area.width,
                                 options->flips.left_right},
                   options);
}

void taps_free(struct taps *taps)
{
    free(taps->runs);
    free(taps->weights);
}
