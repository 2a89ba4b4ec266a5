/* format.h: the table of file formats. Code outside a format's folder asks a row what it can do,
 * never which one it is. docs/extending.md shows how to add one. Calls block. */
#pragma once

#include "common/format/codec/codec.h"

struct record;
struct record_input;
struct table_format;

/* A stream format has `next_record`: its records follow each other, under any codec, and are
 * counted by reading them. A table format has `table`: named columns, whose rows can be read in any
 * order. */
struct format {
    const char *name;
    const char *endings[4]; /* that mark its files where they cannot be opened, up to a NULL */
    /* `head` is the first SNIFF_BYTES of the content, or all of it. If this is NULL, whoever reads
     * such a file names its format and its compression. */
    enum status (*recognize)(struct file *file, struct span head, bool *found, struct error *err);

    /* See record_reader.h. */
    enum status (*next_record)(struct record_input *input, struct record *record, bool *end,
                               struct error *err);
    bool checks_records; /* so a spoilt one is never given */

    const struct table_format *table; /* see stored_column.h */
};

/* How to read a file. Only `format` is needed, if that can be recognised. */
struct format_options {
    const struct format *format;
    enum compression compression;
    uint64_t header_bytes, record_bytes, footer_bytes; /* for records of one size */
};

/* Up to a NULL. The first also takes each file that none recognises, and says what is wrong. */
extern const struct format *const formats[];
extern const struct format tfrecord_format, hdf5_format, lines_format, fixed_length_format;

/* Sets the format and the compression from the file's content. */
MUST_USE enum status format_recognize(struct file *file, struct format_options *out,
                                      struct error *err);
/* The same, for those who leave a file's errors to whoever reads it. */
struct format_options format_guess(struct file *file);
/* From its ending alone. */
const struct format *format_of_name(const char *path);
