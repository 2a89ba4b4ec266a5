/* conversions.h: Cast's loop, for the ops that need their input in another type. */
#pragma once

#include "common/array/tensor.h"

/* Converts the values from `first` on. Both hold numbers, as many as each other. */
void conversions_cast(const struct tensor *from, const struct tensor *to, size_t first);
