/* preflight.h: rank 0's look at one data set before a run: its files, and whether they fit the
 * model. An unusable file is an error, or with --check_file is dropped with a warning. */
#pragma once

#include "trainer/setup/binding.h"

/* Starts with the first three members set. */
struct preflight {
    const struct string_list *data;
    const char *steps; /* its transform, or NULL */
    bool labelled;

    struct string_list files; /* a pattern that only the tier can expand counts as one */
    size_t dropped;
    struct binding binding;
};

void preflight_free(struct preflight *preflight);

/* Whether DATA seems to name a table first. It asks no tier and no store. */
bool preflight_suspects_table(const char *data);

/* Finds the files. It needs no tier, so a private one can then be given those that exist. */
MUST_USE enum status preflight_list(struct preflight *preflight, const struct settings *settings,
                                    struct error *err);

/* Binds the model to the first usable file, and holds the others to that. `tier` has the service
 * and the token. */
MUST_USE enum status preflight_bind(struct preflight *preflight, const struct settings *settings,
                                    const struct millrace_options *tier, struct error *err);
