/* conventions.h: what MATLAB and PyTables, which pandas uses, mean by the files that they write. */
#pragma once

#include "tools/hdf5/describe.h"

/* Whether the path lies in a group that is the writer's own, such as a table's index. */
bool conventions_hide(hid_t file, const char *path);

/* For a MATLAB variable, sets the order of the axes or a refusal. `sizes` are as stored. */
void conventions_order_axes(hid_t file, struct described *described, const hsize_t *sizes);
