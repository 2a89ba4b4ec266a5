/* sample.h: takes a job's schema from those of a sample of its records. One thread. */
#pragma once

#include "client/millrace.h"
#include "common/base/error.h"
#include "common/storage/manifest.h"

struct sample;

struct sample *sample_create(void);
void sample_destroy(struct sample *sample);

/* Adds a batch of a job that job_spec_read_sample described. */
MUST_USE enum status sample_add(struct sample *sample, const struct millrace_batch *batch,
                                struct error *err);
/* Given the files, it asks for all of a small data set. The answer is the same for every rank. */
bool sample_is_enough(const struct sample *sample, const struct manifest *files);

/* The caller frees it with millrace_schema_free. */
struct millrace_schema *sample_schema(const struct sample *sample);
