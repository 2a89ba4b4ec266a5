/* options.h: the headers for requester pays and server-side encryption. AWS's own tools take these
 * only as flags, so the variables have the names that Apache Arrow's object_store gave them. */
#pragma once

#include "common/storage/remote/s3/profile.h"

/* Adds those for one request. S3 refuses encryption's on any that does not create an object. */
MUST_USE enum status options_headers(const struct profile *profile, bool creates_object,
                                     struct string_list *headers, struct error *err);
