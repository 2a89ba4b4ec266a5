/* stage_names.h: what the stages of an export graph are called. */
#pragma once

#include "trainer/export/export_graph.h"

struct stage_class {
    const char *name;
    const char *key; /* in snake case, as Keras spells it: its weights are filed under that */
};

struct stage_class stage_class(const struct stage *stage);

/* The key of a stage that has `earlier` ones of its class before it. */
void stage_names_key(const struct stage *stage, size_t earlier, char *key, size_t size);
/* Fills each stage's `key` and `name`. */
void stage_names_assign(struct export_graph *export_graph);
