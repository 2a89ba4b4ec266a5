/* listing.h: a bucket's keys, seen as folders. */
#pragma once

#include "common/storage/remote/store.h"

/* The store's `list`. */
MUST_USE enum status listing_visit(const struct url *folder, const char *prefix, store_visit *visit,
                                   void *context, struct error *err);

/* STATUS_NOT_FOUND unless it is a bucket, or has a key below it. */
MUST_USE enum status listing_check_folder(const struct url *folder, struct error *err);
