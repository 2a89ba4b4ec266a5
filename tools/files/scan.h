/* scan.h: what `inspect` and `cat` share: their DATA operands, and a pass over a file's records. */
#pragma once

#include "common/base/flags.h"
#include "common/format/record_reader.h"
#include "common/storage/manifest.h"

struct scan_options {
    struct string_list data; /* the caller frees it */
    int64_t max_record_mb;
};

struct scan_result {
    bool opened;
    enum compression compression;
    uint64_t records; /* the sound ones before any fault */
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

/* Stops at the first fault, the visitor's included. *result is set either way. */
MUST_USE enum status scan_file(const struct scan_options *options, const char *path,
                               scan_visitor *visit, void *context, struct scan_result *result,
                               struct error *err);
