/* Ops that choose the Inception crop. They draw and round as TensorFlow does, so a seed picks the
 * same box. That is not torchvision's distribution, which crop_window.h has. */
#include <math.h>
#include <string.h>

#include "common/base/minmax.h"
#include "worker/engine/ops/numbers.h"
#include "worker/engine/ops/operands.h"

enum {
    ATTEMPTS_USUAL = 100
};

struct sampler {
    struct rng_seeds seeds;
    float ratios[2], areas[2]; /* the least, and the most */
    int64_t attempts;
    bool image_is_an_object; /* when there are no others */
};

struct box {
    int64_t top, left, height, width;
};

struct scene {
    struct box whole;
    const float *objects; /* [count][4]: top, left, bottom and right, as parts of the whole */
    size_t count;
    float least_covered;
};

static bool read_range(const struct node *node, const char *name, float most, float *range)
{
    const struct attribute *list = attribute(node, name);
    if (attribute_is_set(node, name) && list->n_numbers != 2)
        return false;
    for (size_t i = 0; i < list->n_numbers; i++)
        range[i] = (float)list->numbers[i];
    return range[0] > 0 && range[1] > 0 && range[0] <= most && range[1] <= most;
}

static enum status prepare(const struct node *node, void *settings, struct error *err)
{
    struct sampler *sampler = settings;
    *sampler = (struct sampler){rng_seeds_of(node),
                                {0.75F, 1.33F},
                                {0.05F, 1},
                                ATTEMPTS_USUAL,
                                attribute(node, "use_image_if_no_bounding_boxes")->flag};
    if (attribute_is_set(node, "max_attempts"))
        sampler->attempts = attribute(node, "max_attempts")->integer;
    if (!read_range(node, "aspect_ratio_range", (float)INT32_MAX, sampler->ratios))
        return error_set(err, STATUS_INVALID, "aspect_ratio_range must be two numbers above 0");
    if (!read_range(node, "area_range", 1, sampler->areas))
        return error_set(err, STATUS_INVALID, "area_range must be two numbers in (0, 1]");
    if (sampler->attempts < 1)
        return error_set(err, STATUS_INVALID, "max_attempts must be at least 1");
    return STATUS_OK;
}

/* What is larger than any image stays so, and safe to multiply. */
static int64_t whole_of(double side)
{
    return (int64_t)fmax(fmin(side, 0x1p31), -1);
}

static struct box box_of_ratio(int64_t height, float ratio)
{
    return (struct box){.height = height, .width = whole_of(rintf((float)height * ratio))};
}

static float area_of(struct box box)
{
    return (float)(box.height * box.width);
}

static int64_t tallest(struct box whole, float area, float ratio)
{
    int64_t height = whole_of(rintf(sqrtf(area / ratio)));
    if (box_of_ratio(height, ratio).width > whole.width) {
        height = whole_of(((double)whole.width + 0.5 - 1e-7F) / ratio);
        height -= box_of_ratio(height, ratio).width > whole.width;
    }
    return min_i64(height, whole.height);
}

static int64_t below(struct philox *philox, int64_t bound)
{
    return bound > 0 ? philox_next(philox) % bound : 0;
}

/* The ratio and then the height are uniform. */
static bool propose(const struct sampler *sampler, struct box whole, struct philox *philox,
                    struct box *out)
{
    const float *ratios = sampler->ratios;
    float ratio = philox_next_float(philox) * (ratios[1] - ratios[0]) + ratios[0];
    float least = sampler->areas[0] * (float)whole.width * (float)whole.height;
    float most = sampler->areas[1] * (float)whole.width * (float)whole.height;
    if (!(ratio > 0) || least > most || most == 0)
        return false;
    int64_t high = tallest(whole, most, ratio), low = whole_of(rintf(sqrtf(least / ratio)));
    struct box box = box_of_ratio(low < high ? low + below(philox, high - low + 1) : high, ratio);
    if (area_of(box) < least)
        box = box_of_ratio(box.height + 1, ratio);
    if (area_of(box) > most)
        box = box_of_ratio(box.height - 1, ratio);
    if (area_of(box) < least || area_of(box) > most || box.height < 1 || box.width < 1 ||
        box.height > whole.height || box.width > whole.width)
        return false;
    box.top = below(philox, whole.height - box.height);
    box.left = below(philox, whole.width - box.width);
    *out = box;
    return true;
}

static int64_t overlap(int64_t start, int64_t length, int64_t other_start, int64_t other_length)
{
    int64_t end = min_i64(start + length, other_start + other_length);
    return max_i64(end - max_i64(start, other_start), 0);
}

static bool covers_an_object(const struct scene *scene, struct box box)
{
    float height = (float)scene->whole.height, width = (float)scene->whole.width;
    for (const float *at = scene->objects; at < scene->objects + 4 * scene->count; at += 4) {
        struct box object = {.top = (int64_t)(at[0] * height), .left = (int64_t)(at[1] * width)};
        object.height = (int64_t)(at[2] * height) - object.top;
        object.width = (int64_t)(at[3] * width) - object.left;
        struct box both = {.height = overlap(box.top, box.height, object.top, object.height),
                           .width = overlap(box.left, box.width, object.left, object.width)};
        if (area_of(object) >= 1 && area_of(both) / area_of(object) >= scene->least_covered)
            return true;
    }
    return false;
}

static enum status read_whole(const struct tensor *size, struct box *whole, struct error *err)
{
    if (number_kind_of(size->type) != NUMBER_WHOLE || size->type == DTYPE_BOOL)
        return operand_refuse_type(size, err);
    if (size->shape.rank != 1 || size->shape.dims[0] != 3)
        return error_set(err, STATUS_INVALID, "image_size must be a height, a width and channels");
    *whole = (struct box){.height = tensor_integer(size, 0), .width = tensor_integer(size, 1)};
    if ((uint64_t)whole->height >= INT32_MAX || (uint64_t)whole->width >= INT32_MAX)
        return error_set(err, STATUS_INVALID, "image_size is negative, or too large");
    return STATUS_OK;
}

static enum status read_scene(const struct op_call *call, struct scene *scene, struct error *err)
{
    static const float everything[] = {0, 0, 1, 1};
    const struct tensor *objects = &call->inputs[1];
    if (read_whole(call->inputs, &scene->whole, err) != STATUS_OK ||
        operand_float(call, 2, &scene->least_covered, err) != STATUS_OK)
        return error_status(err);
    if (!(scene->least_covered >= 0))
        return error_set(err, STATUS_INVALID, "min_object_covered must not be negative");
    if (objects->type != DTYPE_FLOAT32 || objects->shape.rank != 3 || objects->shape.dims[2] != 4)
        return error_set(err, STATUS_INVALID, "bounding_boxes must be float32[batch,boxes,4]");
    bool has_none = tensor_count(objects) == 0;
    if (has_none && !((const struct sampler *)call->settings)->image_is_an_object)
        return error_set(err, STATUS_INVALID,
                         "there are no bounding_boxes, which needs use_image_if_no_bounding_boxes");
    scene->objects = has_none ? everything : objects->data;
    scene->count = has_none ? 1 : tensor_count(objects) / 4;
    for (size_t i = 0; i < 4 * scene->count; i++)
        if (!(scene->objects[i] >= 0 && scene->objects[i] <= 1))
            return error_set(err, STATUS_INVALID, "bounding_boxes must lie in [0, 1], not at %g",
                             scene->objects[i]);
    return STATUS_OK;
}

/* The arguments of a Slice, and the box as parts of the whole. */
static enum status give_box(const struct op_call *call, struct box whole, struct box box,
                            struct error *err)
{
    const union number slice[2][3] = {{{.whole = box.top}, {.whole = box.left}, {.whole = 0}},
                                      {{.whole = box.height}, {.whole = box.width}, {.whole = -1}}};
    for (size_t i = 0; i < COUNT_OF(slice); i++) {
        if (tensor_create(call->inputs->type, &call->inputs->shape, &call->outputs[i], err))
            return error_status(err);
        numbers_store(&call->outputs[i], 0, slice[i], COUNT_OF(slice[i]));
    }
    if (tensor_create(DTYPE_FLOAT32, &(struct tensor_shape){3, {1, 1, 4}}, &call->outputs[2], err))
        return error_status(err);
    const int64_t edges[] = {box.top, box.left, box.top + box.height, box.left + box.width};
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        ((float *)call->outputs[2].data)[i] =
            (float)edges[i] / (float)(i % 2 ? whole.width : whole.height);
    return STATUS_OK;
}

static enum status run(const struct op_call *call, struct error *err)
{
    const struct sampler *sampler = call->settings;
    struct philox philox;
    struct scene scene = {0};
    enum status st =
        call->input_count > 3
            ? operand_seed(call, 3, &philox, err)
            : rng_streams_take(&call->context->rng, &call->context->random, &sampler->seeds,
                               (uint64_t)sampler->attempts, &philox, err);
    if (st != STATUS_OK || read_scene(call, &scene, err) != STATUS_OK)
        return error_status(err);
    for (int64_t attempt = 0; attempt < sampler->attempts; attempt++) {
        struct box box;
        if (propose(sampler, scene.whole, &philox, &box) && covers_an_object(&scene, box))
            return give_box(call, scene.whole, box, err);
        if (run_context_check(call->context, err) != STATUS_OK)
            return error_status(err);
    }
    return give_box(call, scene.whole, scene.whole, err);
}

#define SAMPLES(inputs)                                                                            \
    "begin size bboxes", (inputs), (inputs), OP_SETTINGS(struct sampler, prepare), .run = run

const struct op random_box_ops[] = {
    {"SampleDistortedBoundingBoxV2", SAMPLES(3), .is_random = true},
    {"StatelessSampleDistortedBoundingBox", SAMPLES(4)},
    {0},
};
