/* attributes.h: a node's attributes. One that is absent, or of another kind, reads as empty. */
#pragma once

#include "proto/tf_graph.pb-c.h"

#include <stdbool.h>

/* Neither is ever NULL. */
const Tf__Value *attribute(const Tf__Node *node, const char *name);
const Tf__ValueList *attribute_list(const Tf__Node *node, const char *name);

bool attribute_is_set(const Tf__Node *node, const char *name);
bool attribute_is(const Tf__Node *node, const char *name, const char *text);
/* For those whose default is not false. */
bool attribute_flag_or(const Tf__Node *node, const char *name, bool otherwise);
