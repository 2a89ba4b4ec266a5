/* virtual.h: checks the sources of a virtual dataset. libhdf5 gives fill values for any that it
 * cannot open, and says nothing. */
#pragma once

#include "tools/hdf5/describe.h"

/* Sets a refusal unless the sources of these rows can be read. Other datasets have none. */
void virtual_check(hid_t file, struct described *described, uint64_t first_row, uint64_t rows);
