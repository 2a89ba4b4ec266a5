/* rules.h: the arithmetic of Downpour and of elastic averaging, on a model's flat buffers.
 *
 * In an exchange a worker sends one buffer, and gets one back. The master takes one worker's at a
 * time, or with --synchronous the sum of them all. */
#pragma once

#include "trainer/model/model.h"

/* Turns `weights`, the worker's after its steps, into what it sends: `before` minus them. Moving
 * statistics go as they are: stale differences, added up, could take a variance below zero. */
void downpour_update(const struct model *model, const float *before, float *weights);

/* Turns the sum of that many workers' updates into the gradients for the master's optimizer. The
 * step then leaves each moving statistic at the workers' mean. */
void downpour_gradients(const struct model *model, const float *weights, size_t workers,
                        float *sum);

/* The share of the way that an exchange moves each side. */
float elastic_share(double force, size_t workers);

/* Moves `weights` by `share` of the way to each of `others` sets of weights, given as their sum. */
void elastic_pull(const struct model *model, float share, const float *sum, size_t others,
                  float *weights);
