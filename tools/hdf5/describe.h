/* describe.h: turns what libhdf5 says of a dataset into a struct hdf5_dataset. */
#pragma once

#include <hdf5.h>

#include "common/base/error.h"
#include "common/format/hdf5/dataset.h"

struct described {
    struct hdf5_dataset dataset;
    hid_t id;
    hid_t value_type;       /* to read it as, for values of dataset.type */
    bool keeps_edges_plain; /* chunks that stick out of it skip the filters */
};

/* False if the name is not a dataset's. After true, call describe_close. */
bool describe(hid_t file, const char *name, struct described *described);
void describe_close(const struct described *described);

/* Gives it the refusal for the library's latest failure. */
void describe_damage(struct hdf5_dataset *dataset);

/* The innermost cause of the library's latest failure. It holds until the next call. */
const char *describe_failure(void);
