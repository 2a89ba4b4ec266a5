/* originals.h: asks the dispatcher about the files that it has listed. Calls block. */
#pragma once

#include "common/net/credentials.h"
#include "worker/read/copy_check.h"

struct originals_source {
    const char *dispatcher;
    const struct credentials *credentials;
};

/* Borrows the source. */
struct originals originals_from(struct originals_source *source);
