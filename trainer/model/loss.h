/* loss.h: a model's last activation and its loss, for one example, as Keras 3 computes them.
 * Cross-entropies work on the logits, so a probability that rounds to 0 has a finite loss. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "trainer/model/activation.h"

enum loss {
    LOSS_CROSS_ENTROPY, /* sparse or one-hot, as the labels come */
    LOSS_BINARY_CROSS_ENTROPY,
    LOSS_SQUARED_ERROR,
    LOSS_COUNT
};

struct head {
    enum loss loss;
    enum activation activation; /* linear, ReLU, softmax or sigmoid */
    uint32_t outputs;
};

/* A value for each output, or else a class. That stands for its one-hot row, or where there is
 * one output, for that number. */
struct truth {
    const float *values;
    int32_t label;
};

struct verdict {
    float loss;
    bool correct;
};

PORTABLE float truth_at(struct head head, struct truth truth, uint32_t i)
{
    if (truth.values)
        return truth.values[i];
    return head.outputs == 1 ? (float)truth.label : (uint32_t)truth.label == i ? 1.0F : 0.0F;
}

PORTABLE uint32_t loss_first_largest(const float *values, uint32_t count)
{
    uint32_t best = 0;
    for (uint32_t i = 1; i < count; i++)
        if (values[i] > values[best])
            best = i;
    return best;
}

/* The softmax of value i is expf(values[i] - largest) / sum. */
struct softmax_scale {
    float largest, sum;
};

PORTABLE struct softmax_scale softmax_scale(const float *values, uint32_t count)
{
    struct softmax_scale scale = {values[loss_first_largest(values, count)], 0};
    for (uint32_t i = 0; i < count; i++)
        scale.sum += expf(values[i] - scale.largest);
    return scale;
}

PORTABLE void head_predict(struct head head, const float *logits, float *predictions)
{
    if (head.activation != ACTIVATION_SOFTMAX) {
        for (uint32_t i = 0; i < head.outputs; i++)
            predictions[i] = activation_value(head.activation, 0, logits[i]);
        return;
    }
    struct softmax_scale scale = softmax_scale(logits, head.outputs);
    for (uint32_t i = 0; i < head.outputs; i++)
        predictions[i] = expf(logits[i] - scale.largest) / scale.sum;
}

/* Keras' "accuracy": a lone output is judged at one half, and several by their largest. */
PORTABLE bool head_is_correct(struct head head, const float *logits, const float *predictions,
                              struct truth truth)
{
    if (head.outputs == 1)
        return (predictions[0] > 0.5F ? 1.0F : 0.0F) == truth_at(head, truth, 0);
    uint32_t wanted =
        truth.values ? loss_first_largest(truth.values, head.outputs) : (uint32_t)truth.label;
    return loss_first_largest(head.activation == ACTIVATION_RELU ? predictions : logits,
                              head.outputs) == wanted;
}

PORTABLE float head_cross_entropy(struct head head, const float *logits, struct truth truth)
{
    struct softmax_scale scale = softmax_scale(logits, head.outputs);
    if (!truth.values)
        return logf(scale.sum) - (logits[truth.label] - scale.largest);
    float loss = 0;
    for (uint32_t i = 0; i < head.outputs; i++)
        loss += truth.values[i] * (logf(scale.sum) - (logits[i] - scale.largest));
    return loss;
}

/* `predictions` are head_predict's. */
PORTABLE struct verdict head_judge(struct head head, const float *logits, const float *predictions,
                                   struct truth truth)
{
    struct verdict verdict = {0, head_is_correct(head, logits, predictions, truth)};
    if (head.loss == LOSS_CROSS_ENTROPY) {
        verdict.loss = head_cross_entropy(head, logits, truth);
        return verdict;
    }
    for (uint32_t i = 0; i < head.outputs; i++) {
        float wanted = truth_at(head, truth, i), miss = predictions[i] - wanted;
        verdict.loss += head.loss == LOSS_SQUARED_ERROR
                            ? miss * miss
                            : activation_softplus(logits[i]) - logits[i] * wanted;
    }
    verdict.loss /= (float)head.outputs;
    return verdict;
}

PORTABLE void head_squared_error_slopes(struct head head, const float *logits,
                                        const float *predictions, struct truth truth, float divisor,
                                        float *slopes)
{
    float shared = 0;
    for (uint32_t i = 0; head.activation == ACTIVATION_SOFTMAX && i < head.outputs; i++)
        shared += (predictions[i] - truth_at(head, truth, i)) * predictions[i];
    for (uint32_t i = 0; i < head.outputs; i++) {
        float slope = head.activation == ACTIVATION_SOFTMAX
                          ? predictions[i]
                          : activation_slope(head.activation, 0, logits[i], predictions[i]);
        slopes[i] = 2 * (predictions[i] - truth_at(head, truth, i) - shared) * slope / divisor;
    }
}

/* The gradient, with respect to the logits, of this example's share in a mean over `examples`.
 * `slopes` may be `logits`. */
PORTABLE void head_slopes(struct head head, const float *logits, const float *predictions,
                          struct truth truth, float examples, float *slopes)
{
    float values = examples * (float)head.outputs;
    if (head.loss == LOSS_SQUARED_ERROR) {
        head_squared_error_slopes(head, logits, predictions, truth, values, slopes);
    } else if (head.loss == LOSS_BINARY_CROSS_ENTROPY) {
        for (uint32_t i = 0; i < head.outputs; i++)
            slopes[i] = (activation_sigmoid(logits[i]) - truth_at(head, truth, i)) / values;
    } else {
        struct softmax_scale scale = softmax_scale(logits, head.outputs);
        for (uint32_t i = 0; i < head.outputs; i++) {
            float wanted = truth.values ? truth.values[i] : (uint32_t)truth.label == i ? 1.0F : 0;
            slopes[i] = (expf(logits[i] - scale.largest) / scale.sum - wanted) / examples;
        }
    }
}
