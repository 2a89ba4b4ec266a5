/* plugin.h: what libmillrace-cuda.so offers the trainer. It needs none of NVIDIA's headers. */
#pragma once

#include "common/base/log.h"
#include "common/base/version.h"
#include "trainer/backend/backend.h"

/* Raise it when the meaning of anything that crosses this interface changes. */
#define CUDA_PLUGIN_REVISION 2

/* The first member of the plug-in, in every version. The sizes catch a forgotten revision. */
struct cuda_abi {
    char version[32];
    uint32_t revision;
    uint32_t sizes[7];
};

#define CUDA_PLUGIN_ABI                                                                            \
    {                                                                                              \
        MILLRACE_VERSION, CUDA_PLUGIN_REVISION,                                                    \
        {                                                                                          \
            sizeof(struct cuda_plugin), sizeof(struct cuda_options), sizeof(struct backend),       \
                sizeof(struct backend_ops), sizeof(struct model), sizeof(struct batch),            \
                sizeof(struct exchange)                                                            \
        }                                                                                          \
    }

struct cuda_options {
    int gpu;         /* among the visible ones */
    bool repeatable; /* fixed algorithms that give the same bits each time, not the fastest */
    bool tf32;       /* products may round their inputs to 10 bits of mantissa */
    void (*warn)(const char *message); /* told of a failure while closing; may be NULL */
};

struct gpu_uuid {
    char bytes[16];
};

struct nccl_id {
    char bytes[128];
};

struct cuda_plugin {
    struct cuda_abi abi;
    void (*divert_log)(log_writer *writer);
    /* At least 1. Fails with STATUS_UNAVAILABLE, naming what is missing. */
    enum status (*count_gpus)(int *count, struct error *err);
    /* Involves no other rank. Gradients go through config->exchange, until `join`. */
    enum status (*create)(const struct backend_config *config, const struct cuda_options *options,
                          struct backend **out, struct error *err);
    struct gpu_uuid (*uuid)(const struct backend *backend);

    const bool *has_nccl;
    /* One rank makes an id. Then all join with it, each on a GPU of its own. */
    enum status (*make_id)(struct nccl_id *id, struct error *err);
    enum status (*join)(struct backend *backend, const struct nccl_id *id, struct error *err);
};

#define CUDA_PLUGIN_SYMBOL "millrace_cuda_plugin"
extern __attribute__((visibility("default"))) const struct cuda_plugin millrace_cuda_plugin;
