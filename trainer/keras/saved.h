/* saved.h: the kinds of file that Keras saves. */
#pragma once

#include "trainer/keras/h5_file.h"

/* Opens an HDF5 file, or the one in a .keras file. Errors name the file. */
MUST_USE enum status saved_open_weights(const char *path, struct h5_file **out, struct error *err);
