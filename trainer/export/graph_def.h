/* graph_def.h: writes the nodes of a TensorFlow GraphDef, and their attributes. */
#pragma once

#include "common/array/dtype.h"
#include "common/base/bytes.h"
#include "trainer/export/export_graph.h"

/* A map's entry whose value is a message, still open. */
struct graph_def_entry {
    size_t whole, value;
};

struct graph_def_entry graph_def_begin_entry(struct bytes *out, uint32_t field, const char *key);
void graph_def_end_entry(struct bytes *out, struct graph_def_entry entry);
void graph_def_put_shape(struct bytes *out, uint32_t field, struct dimensions dimensions);

/* Its inputs and attributes follow, and then wire_end. */
size_t graph_def_begin_node(struct bytes *out, const char *name, const char *op);
void graph_def_put_input(struct bytes *out, const char *name);

void graph_def_set_type(struct bytes *out, const char *key, enum dtype type);
void graph_def_set_text(struct bytes *out, const char *key, const char *text);
void graph_def_set_integer(struct bytes *out, const char *key, size_t value);
void graph_def_set_float(struct bytes *out, const char *key, float value);
/* As [1, height, width, 1]. */
void graph_def_set_window(struct bytes *out, const char *key, size_t height, size_t width);

/* Whole nodes. */
void graph_def_add_placeholder(struct bytes *out, const char *name, struct dimensions dimensions);
void graph_def_add_constant(struct bytes *out, const char *name, enum dtype type,
                            struct dimensions dimensions, const void *values);
