#include "trainer/model/model_diff.h"

#include <string.h>

#include "common/base/alloc.h"

#define SAME(member) (a->member == b->member)
#define SAME_SIZES(member) (memcmp(&a->member, &b->member, sizeof a->member) == 0)

static bool same_wiring(const struct layer *a, const struct layer *b)
{
    return SAME(kind) && SAME(source_count) &&
           memcmp(a->sources, b->sources, a->source_count * sizeof *a->sources) == 0 &&
           SAME_SIZES(input) && SAME_SIZES(output) && SAME_SIZES(axes) && SAME(axis) &&
           SAME(first_value);
}

static bool same_window(const struct layer *a, const struct layer *b)
{
    return SAME(window_height) && SAME(window_width) && SAME(stride_height) && SAME(stride_width) &&
           SAME_SIZES(padding);
}

static bool same_options(const struct layer *a, const struct layer *b)
{
    return SAME(activation) && SAME(alpha) && SAME(rate) && SAME(momentum) && SAME(epsilon) &&
           SAME(scale) && SAME(offset) && SAME(no_bias) && SAME(no_scale) && SAME(frozen);
}

char *model_diff(const struct model *was, const struct model *is)
{
    for (size_t i = 0; i < was->layer_count && i < is->layer_count; i++) {
        const struct layer *a = &was->layers[i], *b = &is->layers[i];
        if (!same_wiring(a, b) || !same_window(a, b) || !same_options(a, b))
            return alloc_format("layer '%s' is not what '%s' was", b->name, a->name);
    }
    if (was->layer_count != is->layer_count)
        return alloc_format("the layers were %zu and are now %zu", was->layer_count,
                            is->layer_count);
    return NULL;
}
