/* types.h: what a dataset's type holds, and the type to read it as. */
#pragma once

#include "common/base/string_list.h"
#include "tools/hdf5/describe.h"

/* Sets the types, and adds the axes of an array type to the shape. False if it lacks the member. */
bool types_describe(struct described *described);

/* Adds the name of a dataset that is open, or for a compound type those of its members. */
void types_list_members(hid_t dataset, const char *name, struct string_list *names);
