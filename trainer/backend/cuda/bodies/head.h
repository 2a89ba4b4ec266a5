/* head.h: the last activation, the loss and the metrics. */
#pragma once

#include "trainer/backend/cuda/bodies/basics.h"
#include "trainer/model/loss.h"

struct outcome {
    float loss;
    uint32_t correct;
};

/* The last bias and activation, the loss and its gradient. An element is an example. */
struct head_args {
    uint32_t elements;
    struct head head;
    const struct cuda_step *step;
    const int32_t *labels;
    const float *images; /* which the targets follow */
    const float *bias;   /* or NULL */
    const float *x;
    float *predictions, *dx;
    struct outcome *outcomes;
};

/* The commonest case, in fewer passes: a bias, a softmax, and cross-entropy with a label. */
PORTABLE void head_classify(const struct head_args *args, uint32_t example)
{
    uint32_t classes = args->head.outputs, best = 0;
    const float *__restrict__ x = args->x + example * classes, *__restrict__ bias = args->bias;
    float *__restrict__ probabilities = args->predictions + example * classes;
    float *__restrict__ dx = args->dx + example * classes;
    bool labelled = example < args->step->labelled;
    uint32_t label = labelled ? (uint32_t)args->labels[example] : 0;
    float global_count = args->step->global_count;

    float top = x[0] + bias[0], sum = 0;
    for (uint32_t i = 1; i < classes; i++) {
        float logit = x[i] + bias[i];
        best = logit > top ? i : best;
        top = logit > top ? logit : top;
    }
    for (uint32_t i = 0; i < classes; i++)
        sum += expf(x[i] + bias[i] - top);
    args->outcomes[example].loss = logf(sum) - (x[label] + bias[label] - top);
    args->outcomes[example].correct = best == label;
    for (uint32_t i = 0; i < classes; i++) {
        float probability = expf(x[i] + bias[i] - top) / sum;
        probabilities[i] = probability;
        dx[i] = labelled ? (probability - (i == label ? 1.0F : 0.0F)) / global_count : 0;
    }
}

PORTABLE struct truth head_truth(const struct head_args *args, uint32_t example)
{
    struct truth truth = {NULL, 0};
    if (args->step->targets_at)
        truth.values = args->images + args->step->targets_at + example * args->head.outputs;
    else
        truth.label = args->labels[example];
    return truth;
}

/* The logits are put where their gradient will go. */
PORTABLE void head_in_general(const struct head_args *args, uint32_t example)
{
    struct head head = args->head;
    uint32_t first = example * head.outputs;
    float *logits = args->dx + first, *predictions = args->predictions + first;
    for (uint32_t i = 0; i < head.outputs; i++)
        logits[i] = args->x[first + i] + (args->bias ? args->bias[i] : 0);
    head_predict(head, logits, predictions);
    if (example >= args->step->labelled) {
        for (uint32_t i = 0; i < head.outputs; i++)
            logits[i] = 0;
        return;
    }
    struct truth truth = head_truth(args, example);
    struct verdict verdict = head_judge(head, logits, predictions, truth);
    args->outcomes[example].loss = verdict.loss;
    args->outcomes[example].correct = verdict.correct;
    head_slopes(head, logits, predictions, truth, args->step->global_count, logits);
}

PORTABLE void head_element(const struct head_args *args, uint32_t example)
{
    if (args->head.loss == LOSS_CROSS_ENTROPY && args->head.activation == ACTIVATION_SOFTMAX &&
        args->head.outputs > 1 && args->bias && !args->step->targets_at)
        head_classify(args, example);
    else
        head_in_general(args, example);
}

struct totals {
    double loss;
    uint64_t correct, examples;
};

/* Adds a batch's outcomes to the totals, in order. It has one element. */
struct tally_args {
    uint32_t elements;
    const struct cuda_step *step;
    const struct outcome *outcomes;
    struct totals *totals;
};

PORTABLE void tally_element(const struct tally_args *args, uint32_t only)
{
    struct totals totals = args->totals[only];
    uint32_t labelled = args->step->labelled;
    for (uint32_t i = 0; i < labelled; i++) {
        totals.loss += args->outcomes[i].loss;
        totals.correct += args->outcomes[i].correct;
    }
    totals.examples += labelled;
    args->totals[only] = totals;
}
