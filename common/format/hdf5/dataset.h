/* dataset.h: what there is to know of an HDF5 dataset to read it. The structs hold no pointers,
 * since they come from another process as they are; see library.h. */
#pragma once

#include "common/format/stored_column.h"

enum {
    HDF5_NAME_BYTES_MAX = COLUMN_NAME_BYTES_MAX,
    HDF5_RANK_MAX = COLUMN_RANK_MAX,
    HDF5_FILTERS_MAX = COLUMN_FILTERS_MAX,
    HDF5_DATASETS_MAX = 10000,
    HDF5_CHUNKS_MAX = 1 << 24,
    HDF5_CHUNK_BYTES_MAX = 1 << 30,
    HDF5_ROW_VALUES_MAX = 1 << 28,
};

#define HDF5_ROWS_MAX ((uint64_t)1 << 48)

/* The format's own numbers. */
enum hdf5_filter {
    HDF5_GZIP = 1,
    HDF5_SHUFFLE = 2,
    HDF5_FLETCHER32 = 3,
    HDF5_SZIP = 4,
    HDF5_NBIT = 5,
    HDF5_SCALE_OFFSET = 6,
    HDF5_BZIP2 = 307,
    HDF5_LZF = 32000,
    HDF5_BLOSC = 32001,
    HDF5_LZ4 = 32004,
    HDF5_BITSHUFFLE = 32008,
    HDF5_ZFP = 32013,
    HDF5_ZSTD = 32015,
    HDF5_BLOSC2 = 32026,
};

enum hdf5_access {
    HDF5_CONTIGUOUS,
    HDF5_CHUNKED,
    HDF5_BY_LIBRARY, /* a rare layout, filter or type, which libhdf5 decodes */
};

/* Each member of a compound type counts as a dataset, as if in a group. Axes are those of records,
 * with the rows first, even where the file stores them in another order. */
struct hdf5_dataset {
    /* Those that a stored_column has too mean the same. */
    char name[HDF5_NAME_BYTES_MAX + 1]; /* its path, with no slash in front */
    char refusal[COLUMN_REFUSAL_BYTES];
    uint8_t fault, is_ragged;
    struct stored_type type;
    uint32_t access, rank;
    uint64_t shape[HDF5_RANK_MAX];
    uint64_t chunk[HDF5_RANK_MAX]; /* zeros if it has none */
    uint32_t filter_count;
    uint32_t filters[HDF5_FILTERS_MAX]; /* in the order of writing */
    uint64_t address;                   /* if contiguous */
    uint8_t fill[sizeof(uint64_t)];     /* the value in chunks that were never written */
};

struct hdf5_chunk {
    uint64_t address;
    uint32_t size;    /* 0 if it was never written */
    uint32_t skipped; /* a bit for each filter that was not applied */
};

/* Whether rows differ in size. A row of strings has each one's size before it, as a uint64. */
static inline bool hdf5_rows_vary(const struct hdf5_dataset *dataset)
{
    return dataset->is_ragged || dataset->type.kind == STORED_STRING;
}

/* These stop at UINT64_MAX. */
uint64_t hdf5_row_values(const struct hdf5_dataset *dataset);
uint64_t hdf5_chunk_bytes(const struct hdf5_dataset *dataset);
uint64_t hdf5_chunk_count(const struct hdf5_dataset *dataset);

/* Of the `index`th chunk, counting along the last dimension first. */
void hdf5_chunk_origin(const struct hdf5_dataset *dataset, uint64_t index,
                       uint64_t origin[HDF5_RANK_MAX]);

/* Whether it is within the limits above and consistent, or else has a refusal. */
bool hdf5_dataset_is_valid(const struct hdf5_dataset *dataset);

/* "plug-in" for one that is not known by name. */
const char *hdf5_filter_name(uint32_t filter);
