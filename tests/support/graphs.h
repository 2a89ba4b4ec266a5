/* graphs.h: small models that between them have every kind of layer, activation and loss. */
#pragma once

#include "tests/support/trial.h"

extern const struct trial_spec graph_specs[];
extern const size_t graph_spec_count;
