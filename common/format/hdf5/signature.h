/* signature.h: the mark of an HDF5 file. It links no codec, so any program may look for it. */
#pragma once

#include "common/storage/file.h"

/* Looks past a user block too. */
MUST_USE enum status hdf5_find_signature(struct file *file, bool *found, struct error *err);
