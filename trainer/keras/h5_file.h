/* h5_file.h: the little of HDF5 that Keras' files need. Nothing in a file can make it read another
 * file or load a plug-in. Errors do not name the file. One file is open at a time, on one
 * thread, and under the guard of h5_guard.h. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/base/string_list.h"
#include "trainer/model/weight_shape.h"

struct h5_file;

MUST_USE enum status h5_file_open(const char *path, struct h5_file **out, struct error *err);
/* Copies the image. `name` is for the guard. */
MUST_USE enum status h5_file_open_image(const char *name, struct span image, struct h5_file **out,
                                        struct error *err);
void h5_file_close(struct h5_file *file);

bool h5_file_has(const struct h5_file *file, const char *path);
/* Adds the one or many strings of an attribute. False if there is none, or it is something else. */
bool h5_file_strings(const struct h5_file *file, const char *path, const char *attribute,
                     struct string_list *strings);
/* Refuses a dataset of any other shape. */
MUST_USE enum status h5_file_floats(const struct h5_file *file, const char *path,
                                    struct weight_shape shape, float *values, struct error *err);
