/* hdfs.h: the store behind hdfs://, webhdfs:// and swebhdfs://. All three speak WebHDFS. */
#pragma once

#include "common/storage/remote/store.h"

extern const struct store hdfs_store;
