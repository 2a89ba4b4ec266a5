/* update.h: the optimizers. */
#pragma once

#include "trainer/backend/cuda/bodies/basics.h"
#include "trainer/model/optimizer.h"

/* optimizer_apply. Slots that the kind lacks are NULL. */
struct update_args {
    uint32_t elements, trained; /* the rest are moving statistics */
    enum optimizer_kind kind;
    float momentum;
    const struct cuda_step *step;
    const float *gradients;
    float *parameters, *squares, *means;
};

PORTABLE void update_element(const struct update_args *args, uint32_t i)
{
    float gradient = args->gradients[i], parameter = args->parameters[i], rate = args->step->rate;
    if (i >= args->trained) {
        args->parameters[i] = parameter - gradient;
        return;
    }
    float direction = gradient;
    switch (args->kind) {
    case OPTIMIZER_ADAM: {
        float mean = args->means[i], square = args->squares[i];
        args->means[i] = mean += (gradient - mean) * ADAM_MEAN_SHARE;
        args->squares[i] = square += (gradient * gradient - square) * ADAM_SQUARE_SHARE;
        direction = mean / (sqrtf(square) + OPTIMIZER_EPSILON);
        break;
    }
    case OPTIMIZER_RMSPROP: {
        float square = args->squares[i];
        args->squares[i] = square += (gradient * gradient - square) * RMSPROP_SQUARE_SHARE;
        direction = gradient / sqrtf(square + OPTIMIZER_EPSILON);
        break;
    }
    case OPTIMIZER_ADADELTA: {
        float steps = args->means[i], square = args->squares[i];
        args->squares[i] = square += (gradient * gradient - square) * ADADELTA_SQUARE_SHARE;
        direction = gradient * sqrtf(steps + OPTIMIZER_EPSILON) / sqrtf(square + OPTIMIZER_EPSILON);
        args->means[i] = steps + (direction * direction - steps) * ADADELTA_SQUARE_SHARE;
        break;
    }
    case OPTIMIZER_NESTEROV: {
        float velocity = args->momentum * args->squares[i] + gradient;
        args->squares[i] = velocity;
        direction = args->momentum * velocity + gradient;
        break;
    }
    case OPTIMIZER_SGD:
    case OPTIMIZER_KINDS:
        break;
    }
    args->parameters[i] = parameter - rate * direction;
}
