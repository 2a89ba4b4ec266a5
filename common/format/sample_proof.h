/* sample_proof.h: when an equal sample (see digest.h) shows that all of a file is equal. */
#pragma once

#include "common/storage/file.h"

/* True of a file whose codec ends it with a checksum. Blocks. */
bool sample_is_proof(struct file *file);
