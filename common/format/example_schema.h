/* example_schema.h: the schema of a serialized Example or SequenceExample. */
#pragma once

#include "common/base/bytes.h"

/* Takes any bytes: the schema of those that are neither says so, and has no features. */
void example_schema(struct span payload, struct bytes *schema);
