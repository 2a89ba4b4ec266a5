/* describe.h: turns what libhdf5 says of a dataset into a struct hdf5_dataset. */
#pragma once

#include <hdf5.h>

#include "common/base/error.h"
#include "common/format/hdf5/dataset.h"

struct described {
    struct hdf5_dataset dataset;
    hid_t id;
    const char *member; /* the end of the name, which leads into a compound type */
    hid_t value_type;   /* to read it as */
    hid_t leaf_type;    /* within that, the type of one of a row's values, or of a ragged row */
    /* The first axes are the file's, and the rest those of an array type. */
    uint32_t stored_rank;
    uint32_t stored_axis[HDF5_RANK_MAX]; /* for each of the first, its place in the file */
    bool keeps_edges_plain;              /* chunks that stick out of it skip the filters */
};

/* False if the name is not that of a dataset or a member. After true, call describe_close. It
 * borrows the name. */
bool describe(hid_t file, const char *name, struct described *described);
void describe_close(const struct described *described);
