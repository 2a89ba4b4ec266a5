/* model_diff.h: whether two models compute and train alike, whatever their layers are called, their
 * weights start as, and their loss is. */
#pragma once

#include "trainer/model/model.h"

/* Says where `is` first departs from `was`, or gives NULL. The caller frees it. */
char *model_diff(const struct model *was, const struct model *is);
