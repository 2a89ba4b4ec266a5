/* datasets.h: an HDF5 file as `inspect` and `cat` see it: all of its datasets at once. */
#pragma once

#include <jansson.h>

#include "common/format/hdf5/dataset.h"
#include "tools/files/scan.h"

struct datasets;

struct dataset_row {
    const struct hdf5_dataset *dataset;
    struct span values; /* as stored */
};

typedef enum status datasets_visitor(void *context, const struct dataset_row *rows, size_t count,
                                     struct error *err);

/* NULL unless it can be opened and is an HDF5 file. */
struct datasets *datasets_open(const struct scan_options *options, const char *path);
void datasets_close(struct datasets *datasets);

/* Call one of these two, once. */

/* Reads every row, up to the first fault. *records is the length of the longest dataset. One of a
 * kind that gives no rows is no fault. */
MUST_USE enum status datasets_check(struct datasets *datasets, uint64_t *records,
                                    struct error *err);
/* Gives the first row of each, then the second, and so on. One that has run out is left out.
 * With `names`, it gives only those datasets and groups. */
MUST_USE enum status datasets_visit(struct datasets *datasets, const struct string_list *names,
                                    datasets_visitor *visit, void *context, struct error *err);

/* These show what was found. */
json_t *datasets_json(const struct datasets *datasets);
void datasets_print(const struct datasets *datasets);
