/* job.h: everything that this host works out about a SageMaker job before starting it. */
#pragma once

#include "tools/sagemaker/roles.h"
#include "tools/sagemaker/tree.h"

struct sagemaker_job {
    struct tree tree;
    struct hyperparameters values; /* its flags are complete once the job is read */
    struct roles roles;
    const char *interface;
    char *checkpoints;      /* the trainer's --model_dir */
    int64_t ranks_per_host; /* 0 on a data host, which cannot count the trainers' GPUs */
};

/* It blocks. The folders in out->tree are set, and *out must be freed, whatever the result. */
MUST_USE enum status sagemaker_job_read(struct sagemaker_job *out, struct error *err);
void sagemaker_job_free(struct sagemaker_job *job);

/* As JSON, on stdout. */
void sagemaker_job_print(const struct sagemaker_job *job);
