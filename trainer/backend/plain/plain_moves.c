/* The layers that only move values. */
#include "trainer/backend/plain/plain_layers.h"

struct origin {
    bool is_padding;
    size_t source, at;
};

static struct origin origin_in(const struct plain_job *job, size_t source, size_t example,
                               const size_t place[SHAPE_AXES])
{
    struct shape in = model_value_shape(job->model, job->layer->sources[source]);
    return (struct origin){
        .is_padding = place[0] >= in.height || place[1] >= in.width,
        .source = source,
        .at = ((example * in.height + place[0]) * in.width + place[1]) * in.channels + place[2]};
}

static struct origin origin_among_sources(const struct plain_job *job, size_t example,
                                          size_t place[SHAPE_AXES])
{
    const struct layer *layer = job->layer;
    for (size_t source = 0;; source++) {
        size_t size =
            shape_axis(model_value_shape(job->model, layer->sources[source]), layer->axis);
        if (place[layer->axis] < size)
            return origin_in(job, source, example, place);
        place[layer->axis] -= size;
    }
}

/* Where the batch's output value `at` comes from. */
static struct origin find_origin(const struct plain_job *job, size_t at)
{
    const struct layer *layer = job->layer;
    struct shape out = layer->output;
    size_t example = at / shape_size(out);
    size_t place[] = {at / out.channels / out.width % out.height, at / out.channels % out.width,
                      at % out.channels};
    if (layer->kind == LAYER_CONCATENATE)
        return origin_among_sources(job, example, place);
    if (layer->kind == LAYER_PAD) {
        place[0] -= layer->padding.top; /* which wraps round to beyond the image */
        place[1] -= layer->padding.left;
        return origin_in(job, 0, example, place);
    }
    if (layer->kind == LAYER_PERMUTE) {
        size_t before[SHAPE_AXES] = {0};
        for (size_t axis = 0; axis < SHAPE_AXES; axis++)
            before[layer->axes[axis]] = place[axis];
        return origin_in(job, 0, example, before);
    }
    return (struct origin){.at = example * shape_size(layer->input) + layer->first_value +
                                 at % shape_size(out)};
}

void plain_move_forward(const struct plain_job *job)
{
    for (size_t at = 0; at < job->batch->count * shape_size(job->layer->output); at++) {
        struct origin origin = find_origin(job, at);
        job->y[at] = origin.is_padding ? 0 : job->x[origin.source][origin.at];
    }
}

void plain_move_backward(const struct plain_job *job)
{
    for (size_t at = 0; at < job->batch->count * shape_size(job->layer->output); at++) {
        struct origin origin = find_origin(job, at);
        if (!origin.is_padding)
            job->dx[origin.source][origin.at] += job->dy[at];
    }
}
