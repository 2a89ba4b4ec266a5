#include "trainer/modes/rules.h"

void downpour_update(const struct model *model, const float *before, float *weights)
{
    for (size_t i = 0; i < model->trained_floats; i++)
        weights[i] = before[i] - weights[i];
}

void downpour_gradients(const struct model *model, const float *weights, size_t workers, float *sum)
{
    for (size_t i = model->trained_floats; i < model->buffer_floats; i++)
        sum[i] = weights[i] - sum[i] / (float)workers;
}

float elastic_share(double force, size_t workers)
{
    return (float)(force / (double)workers);
}

void elastic_pull(const struct model *model, float share, const float *sum, size_t others,
                  float *weights)
{
    for (size_t i = 0; i < model->buffer_floats; i++)
        weights[i] += share * (sum[i] - (float)others * weights[i]);
}
