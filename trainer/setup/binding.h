/* binding.h: which of a data set's features feed the model, and how they are read. No I/O. */
#pragma once

#include "common/program/program.h"
#include "trainer/settings/settings.h"

enum {
    BINDING_INPUTS_MAX = 64
};

struct bound_feature {
    char name[FEATURE_NAME_BYTES_MAX + 1];
    enum millrace_source source; /* 0 leaves it to the flags */
    bool is_float, is_encoded;   /* as stored */
    uint32_t elements;
};

/* Plain bytes, for rank 0 to send to the others. */
struct binding {
    bool is_table, labelled;
    size_t input_count;
    struct bound_feature inputs[BINDING_INPUTS_MAX], label;
};

/* The job that a binding describes. It borrows from that, and points into itself. */
struct bound_job {
    struct image_job job;                                 /* of the first input, and the label */
    struct millrace_field fields[BINDING_INPUTS_MAX + 1]; /* the inputs, then any label */
    size_t field_count;
};

/* Finds the features that the flags name. STATUS_BAD_DATA says why they do not fit the model, and
 * leaves naming the file to the caller. */
MUST_USE enum status binding_find(const struct settings *settings,
                                  const struct millrace_schema *schema, bool labelled,
                                  struct binding *binding, struct error *err);

/* Refuses a file that cannot be read along with the `first`, whose binding is `wanted`. */
MUST_USE enum status binding_match(const struct settings *settings, const struct binding *wanted,
                                   const char *first, const struct binding *found,
                                   struct error *err);

/* `steps` is the transform, or NULL. */
MUST_USE enum status binding_describe(const struct binding *binding,
                                      const struct settings *settings, const char *steps,
                                      struct bound_job *bound, struct error *err);
