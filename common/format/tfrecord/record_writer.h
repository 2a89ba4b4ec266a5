/* record_writer.h: writes a TFRecord file, plain, GZIP or ZLIB, at zlib's default level as
 * TensorFlow and Hadoop do. The same records give the same bytes. One thread at a time. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/format/sniff.h"
#include "common/storage/output_file.h"

struct record_writer;

/* Borrows the file, which the caller commits after record_writer_finish. */
struct record_writer *record_writer_create(struct output_file *file, enum compression compression);
void record_writer_destroy(struct record_writer *writer);

MUST_USE enum status record_writer_add(struct record_writer *writer, struct span payload,
                                       struct error *err);
MUST_USE enum status record_writer_finish(struct record_writer *writer, struct error *err);
