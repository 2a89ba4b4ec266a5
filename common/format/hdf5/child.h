/* child.h: puts a question to a millrace-hdf5 process, which is started when it is first wanted and
 * ends when we do. Thread-safe. */
#pragma once

#include "common/base/string_list.h"
#include "common/format/hdf5/channel.h"
#include "common/storage/file.h"

/* The answer is unchecked. Errors name the file, and are STATUS_BAD_DATA if it is at fault.
 * The paths of the other files that were read are added to *sources, unless that is NULL. */
MUST_USE enum status hdf5_child_ask(struct file *file, struct hdf5_question question,
                                    struct bytes *answer, struct string_list *sources,
                                    struct error *err);
