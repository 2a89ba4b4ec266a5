/* s3.h: the store behind s3://BUCKET/KEY, for AWS and for servers like it. */
#pragma once

#include "common/storage/remote/store.h"

extern const struct store s3_store;
