/* device.h: picks the back end that --device asks for. */
#pragma once

#include "trainer/backend/backend.h"

enum device {
    DEVICE_AUTO,
    DEVICE_CPU,
    DEVICE_CUDA,
};

/* By device, then NULL. */
extern const char *const device_names[];

struct device_request {
    enum device device;
    size_t max_gpus;    /* on each host; 0 for all that are visible */
    size_t local_rank;  /* ranks take the GPUs in turn; an exchange, if there is one, says it too */
    bool deterministic; /* on a GPU: repeatable algorithms and no TF32. The CPU always is */
};

/* Every rank calls it, and makes the same calls of config->exchange->share whatever it asks for or
 * finds. If one rank fails, so do the others. With DEVICE_AUTO it logs what it picked and why. */
MUST_USE enum status device_open(const struct device_request *request,
                                 const struct backend_config *config, struct backend **out,
                                 struct error *err);
