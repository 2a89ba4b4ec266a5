/* intake.h: fits a run's data sets to its model before anything else is set up. Runs of --layers
 * on TFRecords need none, unless they have --check_file: their flags say all there is to say. */
#pragma once

#include "trainer/run/feed.h"
#include "trainer/settings.h"

struct rig;
struct intake;

/* Every rank calls it, and gets the same result. Where there is something to do, it reaches the
 * tier and sets rig->intake, and may change the default of --divisor in the rig's `settings`. */
MUST_USE enum status intake_prepare(struct rig *rig, struct settings *settings, struct error *err);
/* Follows a later change to the divisor. `intake` may be NULL. */
MUST_USE enum status intake_describe(struct intake *intake, const struct settings *settings,
                                     struct error *err);
void intake_destroy(struct intake *intake);

/* Gives the job to read in place of one of the settings' two, and changes `options` to suit. With
 * a NULL intake they stay as they are. */
const struct image_job *intake_adjust(const struct intake *intake, const struct image_job *job,
                                      struct millrace_options *options);
