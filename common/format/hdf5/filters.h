/* filters.h: undoes the common filters on an HDF5 chunk, with their checksums checked.
 * One thread at a time. Zeroed, it is ready. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/format/hdf5/dataset.h"

struct hdf5_unfilter {
    struct bytes data; /* the chunk as stored, and afterwards its values */
    struct bytes spare;
    struct inflater *inflater;
};

/* Gives the size, or 0 if the data is not valid or needs more room. */
size_t hdf5_lzf_decode(struct span data, uint8_t *out, size_t room);

bool hdf5_unfilter_knows(uint32_t filter);

/* The error gives only the cause. */
MUST_USE enum status hdf5_unfilter_run(struct hdf5_unfilter *work,
                                       const struct hdf5_dataset *dataset, uint32_t skipped,
                                       struct error *err);
void hdf5_unfilter_free(struct hdf5_unfilter *work);
