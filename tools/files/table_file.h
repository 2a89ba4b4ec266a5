/* table_file.h: a table as `inspect` and `cat` see it: all of its columns at once. */
#pragma once

#include <jansson.h>

#include "common/format/stored_column.h"
#include "tools/files/scan.h"

struct table_file;

struct table_cell {
    const struct stored_column *column;
    struct span values; /* as stored */
};

typedef enum status table_file_visitor(void *context, const struct table_cell *rows, size_t count,
                                       struct error *err);

/* NULL unless the input is a table. Borrows its file. */
struct table_file *table_file_open(const struct scan_input *input);
void table_file_close(struct table_file *table);

/* Call one of these two, once. */

/* Reads every row, up to the first fault. *records is the length of the longest column. One of a
 * kind that gives no rows is no fault. */
MUST_USE enum status table_file_check(struct table_file *table, uint64_t *records,
                                      struct error *err);
/* Gives the first row of each, then the second, and so on. One that has run out is left out.
 * With `names`, it gives only those columns and groups. */
MUST_USE enum status table_file_visit(struct table_file *table, const struct string_list *names,
                                      table_file_visitor *visit, void *context, struct error *err);

/* These show what was found. */
json_t *table_file_json(const struct table_file *table);
void table_file_print(const struct table_file *table);
