#include "trainer/model/optimizer.h"

#include <math.h>

const char *const optimizer_names[] = {"sgd", "adam", "rmsprop", "adadelta", "nesterov", NULL};
const char *const optimizer_choices[] = {"sgd", "adam", "rmsprop", "adadelta", NULL};

size_t optimizer_slots(enum optimizer_kind kind)
{
    static const size_t slots[] = {[OPTIMIZER_SGD] = 0,
                                   [OPTIMIZER_ADAM] = 2,
                                   [OPTIMIZER_RMSPROP] = 1,
                                   [OPTIMIZER_ADADELTA] = 2,
                                   [OPTIMIZER_NESTEROV] = 1};
    return slots[kind];
}

float optimizer_rate(const struct optimizer *optimizer, uint64_t update)
{
    if (optimizer->kind != OPTIMIZER_ADAM)
        return (float)optimizer->learning_rate;
    double mean_weight = 1 - pow(1.0 - ADAM_MEAN_SHARE, (double)update);
    double square_weight = 1 - pow(1.0 - ADAM_SQUARE_SHARE, (double)update);
    return (float)(optimizer->learning_rate * sqrt(square_weight) / mean_weight);
}

static float adadelta_direction(float gradient, float *squares, float *step_squares)
{
    *squares += (gradient * gradient - *squares) * ADADELTA_SQUARE_SHARE;
    float step =
        gradient * sqrtf(*step_squares + OPTIMIZER_EPSILON) / sqrtf(*squares + OPTIMIZER_EPSILON);
    *step_squares += (step * step - *step_squares) * ADADELTA_SQUARE_SHARE;
    return step;
}

static float direction(const struct update *update, size_t i)
{
    float gradient = update->gradients[i];
    switch (update->kind) {
    case OPTIMIZER_ADAM:
        update->means[i] += (gradient - update->means[i]) * ADAM_MEAN_SHARE;
        update->squares[i] += (gradient * gradient - update->squares[i]) * ADAM_SQUARE_SHARE;
        return update->means[i] / (sqrtf(update->squares[i]) + OPTIMIZER_EPSILON);
    case OPTIMIZER_RMSPROP:
        update->squares[i] += (gradient * gradient - update->squares[i]) * RMSPROP_SQUARE_SHARE;
        return gradient / sqrtf(update->squares[i] + OPTIMIZER_EPSILON);
    case OPTIMIZER_ADADELTA:
        return adadelta_direction(gradient, &update->squares[i], &update->means[i]);
    case OPTIMIZER_NESTEROV:
        update->squares[i] = update->momentum * update->squares[i] + gradient;
        return update->momentum * update->squares[i] + gradient;
    default:
        break;
    }
    return gradient;
}

void optimizer_apply(const struct update *update)
{
    for (size_t i = 0; i < update->count; i++)
        update->parameters[i] -= update->rate * direction(update, i);
}
