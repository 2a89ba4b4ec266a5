/* bind_data.h: fits a run's data sets to its model before anything else is set up. Runs of --layers
 * on TFRecords need none, unless they have --check_file: their flags say all there is to say. */
#pragma once

#include "trainer/settings/settings.h"
#include "trainer/setup/feed.h"

struct rank_context;
struct bound_data;

/* Every rank calls it, and gets the same result. Where there is something to do, it reaches the
 * tier and sets context->bound, and may change the default of --divisor in the context's
 * `settings`. */
MUST_USE enum status bind_data(struct rank_context *context, struct settings *settings,
                               struct error *err);
/* Follows a later change to the divisor. `bound` may be NULL. */
MUST_USE enum status bound_data_describe(struct bound_data *bound, const struct settings *settings,
                                         struct error *err);
void bound_data_destroy(struct bound_data *bound);

/* Gives the job to read in place of one of the settings' two, and changes `options` to suit. With
 * a NULL `bound` they stay as they are. */
const struct image_job *bound_data_adjust(const struct bound_data *bound,
                                          const struct image_job *job,
                                          struct millrace_options *options);
