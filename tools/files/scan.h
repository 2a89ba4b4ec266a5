/* scan.h: what `inspect` and `cat` share: their DATA operands, and a pass over a file's records. */
#pragma once

#include "common/base/flags.h"
#include "common/format/record_reader.h"
#include "common/storage/manifest.h"

struct scan_options {
    struct string_list data; /* the caller frees it */
    int64_t max_record_mb;
};

struct scan_input {
    const char *path;
    struct file *file;
    struct format_options options;
    uint64_t record_bytes_max;
};

typedef enum status scan_visitor(void *context, struct span payload, struct error *err);

/* Sets the defaults, and declares the operands and --max_record_mb. */
void scan_declare(struct scan_options *options, struct flags *flags);

MUST_USE enum status scan_expand(char *const *arguments, size_t count, struct manifest *out,
                                 struct error *err);

static inline enum status scan_report_no_records(const struct scan_options *options,
                                                 struct error *err)
{
    return error_set(err, STATUS_BAD_DATA, "there are no records in %s%s", options->data.items[0],
                     options->data.count > 1 ? " or in the other data named" : "");
}

/* The caller closes its file, which is NULL on failure. */
MUST_USE enum status scan_open(const struct scan_options *options, const char *path,
                               struct scan_input *input, struct error *err);

/* For a stream format. Stops at the first fault, the visitor's included, and counts the sound
 * records before it. */
MUST_USE enum status scan_records(const struct scan_input *input, scan_visitor *visit,
                                  void *context, uint64_t *records, struct error *err);
