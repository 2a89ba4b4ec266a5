/* example_outline.h: the outline of a serialized Example or SequenceExample. */
#pragma once

#include "common/base/bytes.h"

/* Takes any bytes: the outline of those that are neither says so, and has no features. */
void example_outline(struct span payload, struct bytes *outline);
