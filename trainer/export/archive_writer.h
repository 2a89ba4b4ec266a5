/* archive_writer.h: writes an archive of plain files into an output_file. It records no owner and
 * no real time, so the same members give the same bytes. After a failure, calls do nothing until
 * archive_writer_finish reports it. */
#pragma once

#include <stdint.h>

#include "common/storage/output_file.h"

enum archive_writer_format {
    ARCHIVE_WRITER_ZIP, /* not compressed */
    ARCHIVE_WRITER_TAR_GZ,
};

struct archive_writer;

struct archive_writer *archive_writer_start(enum archive_writer_format format,
                                            struct output_file *file);
/* Starts a member, whose `size` bytes must follow. */
void archive_writer_begin(struct archive_writer *writer, const char *name, uint64_t size);
void archive_writer_write(struct archive_writer *writer, const void *data, size_t size);
/* Ends the archive and frees the writer. The caller commits the file. */
MUST_USE enum status archive_writer_finish(struct archive_writer *writer, struct error *err);
