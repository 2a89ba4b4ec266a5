/* chain.h: the sources of AWS credentials, in botocore's order. A source that is set up but cannot
 * be used is an error: going on to the next would act as someone else than the user has asked. */
#pragma once

#include "common/storage/remote/s3/keys.h"

/* One attempt, which reads the profiles again. *out starts zeroed, and stays anonymous if no source
 * is set up. */
MUST_USE enum status chain_search(struct keys *out, struct error *err);
