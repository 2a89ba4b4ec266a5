#include "trainer/backend/cuda/dnn.h"

#include <cudnn.h>
#include <math.h>

#include "common/base/alloc.h"

/* An algorithm that wants more is not worth timing. */
#define TUNING_WORKSPACE_BYTES_MAX ((size_t)1 << 30)

struct dnn {
    struct gpu *gpu;
    cudnnHandle_t handles[LIBRARY_LANES];
    void *workspaces[LIBRARY_LANES];
    size_t workspace_bytes;
    struct dnn_layer *layers;
};

/* A way to compute one direction of a convolution. */
struct method {
    cudnnConvolutionDescriptor_t convolution;
    int algorithm;
};

struct dnn_layer {
    struct dnn *dnn;
    struct dnn_layer *next;
    struct dnn_tensors tensors;
    cudnnTensorDescriptor_t x, y;
    cudnnPoolingDescriptor_t pooling;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t exact, tf32;
    struct method methods[DNN_DIRECTIONS];
};

/* In order of preference. FFT and Winograd are left out: they turn exact zeros and ties into
 * noise, which ReLU and pooling then act on. */
static const struct algorithm {
    enum dnn_direction direction;
    int number;
    bool repeatable;
} algorithms[] = {
    {DNN_FORWARD, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, true},
    {DNN_FORWARD, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, true},
    {DNN_BACKWARD_DATA, CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, true},
    {DNN_BACKWARD_DATA, CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, false},
    {DNN_BACKWARD_FILTER, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, true},
    {DNN_BACKWARD_FILTER, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, false},
    {DNN_BACKWARD_FILTER, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3, false},
};

static const char *const convolution_calls[DNN_DIRECTIONS] = {
    "cudnnConvolutionForward", "cudnnConvolutionBackwardData", "cudnnConvolutionBackwardFilter"};

static const float one = 1, zero = 0;

static void check(struct gpu *gpu, cudnnStatus_t result, const char *call)
{
    bool out_of_memory = result == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
                         result == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
    if (result != CUDNN_STATUS_SUCCESS)
        gpu_fail(gpu, out_of_memory ? STATUS_LIMIT : STATUS_IO, call, cudnnGetErrorString(result));
}

#define CUDNN(gpu, call) GPU_CALL(gpu, check, call)

struct dnn *dnn_create(struct gpu *gpu)
{
    struct dnn *dnn = ALLOC(struct dnn);
    dnn->gpu = gpu;
    for (int lane = 0; lane < LIBRARY_LANES; lane++) {
        CUDNN(gpu, cudnnCreate(&dnn->handles[lane]));
        CUDNN(gpu, cudnnSetStream(dnn->handles[lane], gpu->streams[lane]));
    }
    return dnn;
}

static void destroy_layer(struct gpu *gpu, struct dnn_layer *layer)
{
    GPU_RELEASE(gpu, check, cudnnDestroyConvolutionDescriptor, layer->tf32);
    GPU_RELEASE(gpu, check, cudnnDestroyConvolutionDescriptor, layer->exact);
    GPU_RELEASE(gpu, check, cudnnDestroyFilterDescriptor, layer->filter);
    GPU_RELEASE(gpu, check, cudnnDestroyPoolingDescriptor, layer->pooling);
    GPU_RELEASE(gpu, check, cudnnDestroyTensorDescriptor, layer->y);
    GPU_RELEASE(gpu, check, cudnnDestroyTensorDescriptor, layer->x);
    free(layer);
}

void dnn_destroy(struct dnn *dnn)
{
    if (!dnn)
        return;
    while (dnn->layers) {
        struct dnn_layer *layer = dnn->layers;
        dnn->layers = layer->next;
        destroy_layer(dnn->gpu, layer);
    }
    for (int lane = 0; lane < LIBRARY_LANES; lane++) {
        GPU_RELEASE(dnn->gpu, check, cudnnDestroy, dnn->handles[lane]);
        CUDA_RELEASE(dnn->gpu, cudaFree, dnn->workspaces[lane]);
    }
    free(dnn);
}

static void reserve_workspaces(struct dnn *dnn, size_t bytes)
{
    if (bytes <= dnn->workspace_bytes)
        return;
    gpu_wait(dnn->gpu, LANE_MAIN);
    for (int lane = 0; lane < LIBRARY_LANES; lane++) {
        CUDA_RELEASE(dnn->gpu, cudaFree, dnn->workspaces[lane]);
        dnn->workspaces[lane] = NULL;
        CUDA(dnn->gpu, cudaMalloc(&dnn->workspaces[lane], bytes));
    }
    dnn->workspace_bytes = bytes;
}

static cudnnStatus_t measure_workspace(const struct dnn_layer *layer, enum dnn_direction direction,
                                       size_t *bytes)
{
    cudnnHandle_t handle = layer->dnn->handles[LANE_MAIN];
    struct method by = layer->methods[direction];
    if (direction == DNN_FORWARD)
        return cudnnGetConvolutionForwardWorkspaceSize(
            handle, layer->x, layer->filter, by.convolution, layer->y, by.algorithm, bytes);
    if (direction == DNN_BACKWARD_DATA)
        return cudnnGetConvolutionBackwardDataWorkspaceSize(
            handle, layer->filter, layer->y, by.convolution, layer->x, by.algorithm, bytes);
    return cudnnGetConvolutionBackwardFilterWorkspaceSize(
        handle, layer->x, layer->y, by.convolution, layer->filter, by.algorithm, bytes);
}

static cudnnStatus_t convolve(const struct dnn_layer *layer, enum dnn_direction direction,
                              enum lane lane)
{
    cudnnHandle_t handle = layer->dnn->handles[lane];
    void *workspace = layer->dnn->workspaces[lane];
    size_t bytes = layer->dnn->workspace_bytes;
    const struct dnn_tensors *at = &layer->tensors;
    struct method by = layer->methods[direction];
    if (direction == DNN_FORWARD)
        return cudnnConvolutionForward(handle, &one, layer->x, at->x, layer->filter, at->w,
                                       by.convolution, by.algorithm, workspace, bytes, &zero,
                                       layer->y, at->y);
    if (direction == DNN_BACKWARD_DATA)
        return cudnnConvolutionBackwardData(handle, &one, layer->filter, at->w, layer->y, at->dy,
                                            by.convolution, by.algorithm, workspace, bytes,
                                            at->adds_to_dx ? &one : &zero, layer->x, at->dx);
    return cudnnConvolutionBackwardFilter(handle, &one, layer->x, at->x, layer->y, at->dy,
                                          by.convolution, by.algorithm, workspace, bytes, &zero,
                                          layer->filter, at->dw);
}

void dnn_run(const struct dnn_layer *layer, enum dnn_direction direction, enum lane lane)
{
    struct gpu *gpu = layer->dnn->gpu;
    cudnnHandle_t handle = layer->dnn->handles[lane];
    const struct dnn_tensors *at = &layer->tensors;
    if (!gpu_ok(gpu))
        return;
    if (layer->filter)
        check(gpu, convolve(layer, direction, lane), convolution_calls[direction]);
    else if (direction == DNN_FORWARD)
        CUDNN(gpu, cudnnPoolingForward(handle, layer->pooling, &one, layer->x, at->x, &zero,
                                       layer->y, at->y));
    else
        CUDNN(gpu, cudnnPoolingBackward(handle, layer->pooling, &one, layer->y, at->y, layer->y,
                                        at->dy, layer->x, at->x, &zero, layer->x, at->dx));
}

struct attempt {
    struct dnn_layer *layer;
    enum dnn_direction direction;
};

static void run_attempt(void *context)
{
    const struct attempt *attempt = context;
    dnn_run(attempt->layer, attempt->direction, LANE_MAIN);
}

/* Milliseconds, or infinity if cuDNN cannot do it. Where runs must repeat, timing may not decide,
 * so all that work cost 0 and the first wins. */
static float cost_of(struct dnn_layer *layer, enum dnn_direction direction, struct method method)
{
    struct gpu *gpu = layer->dnn->gpu;
    if (!gpu_ok(gpu) || !method.convolution)
        return INFINITY;
    layer->methods[direction] = method;
    size_t bytes = 0;
    cudnnStatus_t result = measure_workspace(layer, direction, &bytes);
    if (result == CUDNN_STATUS_SUCCESS) {
        if (!gpu->options.repeatable && bytes > TUNING_WORKSPACE_BYTES_MAX)
            return INFINITY;
        reserve_workspaces(layer->dnn, bytes);
        result = gpu_ok(gpu) ? convolve(layer, direction, LANE_MAIN) : result;
    }
    if (CUDNN_STATUS_CATEGORY(result) == CUDNN_STATUS_NOT_SUPPORTED)
        return INFINITY;
    check(gpu, result, convolution_calls[direction]);
    if (gpu->options.repeatable)
        return 0;
    return gpu_time(gpu, run_attempt, &(struct attempt){layer, direction});
}

static void choose_method(struct dnn_layer *layer, enum dnn_direction direction)
{
    struct gpu *gpu = layer->dnn->gpu;
    struct method best = {0};
    float least = INFINITY;
    for (size_t i = 0; i < 2 * COUNT_OF(algorithms) && least > 0; i++) {
        const struct algorithm *algorithm = &algorithms[i / 2];
        if (algorithm->direction != direction ||
            (gpu->options.repeatable && !algorithm->repeatable))
            continue;
        /* On thin layers, padding for the tensor cores can cost more than they save. */
        struct method method = {i % 2 ? layer->exact : layer->tf32, algorithm->number};
        float cost = cost_of(layer, direction, method);
        if (cost < least) {
            least = cost;
            best = method;
        }
    }
    layer->methods[direction] = best;
    if (!best.convolution)
        gpu_fail(gpu, STATUS_INVALID, convolution_calls[direction],
                 "cuDNN has no algorithm for this layer");
}

static cudnnTensorDescriptor_t describe_tensor(struct gpu *gpu, size_t batch, struct shape shape)
{
    cudnnTensorDescriptor_t tensor = NULL;
    CUDNN(gpu, cudnnCreateTensorDescriptor(&tensor));
    CUDNN(gpu,
          cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, (int)batch,
                                     (int)shape.channels, (int)shape.height, (int)shape.width));
    return tensor;
}

static cudnnConvolutionDescriptor_t describe_convolution(struct gpu *gpu, const struct layer *layer,
                                                         cudnnMathType_t math)
{
    cudnnConvolutionDescriptor_t convolution = NULL;
    CUDNN(gpu, cudnnCreateConvolutionDescriptor(&convolution));
    CUDNN(gpu, cudnnSetConvolution2dDescriptor(convolution, (int)layer->padding.top,
                                               (int)layer->padding.left, (int)layer->stride_height,
                                               (int)layer->stride_width, 1, 1,
                                               CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    CUDNN(gpu, cudnnSetConvolutionMathType(convolution, math));
    return convolution;
}

static void set_up_convolution(struct dnn_layer *added, const struct layer *layer)
{
    struct gpu *gpu = added->dnn->gpu;
    CUDNN(gpu, cudnnCreateFilterDescriptor(&added->filter));
    CUDNN(gpu, cudnnSetFilter4dDescriptor(added->filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC,
                                          (int)layer->units, (int)layer->input.channels,
                                          (int)layer->window_height, (int)layer->window_width));
    added->exact = describe_convolution(gpu, layer, CUDNN_FMA_MATH);
    if (gpu->options.tf32)
        added->tf32 = describe_convolution(gpu, layer, CUDNN_DEFAULT_MATH);
    choose_method(added, DNN_FORWARD);
    if (added->tensors.dx)
        choose_method(added, DNN_BACKWARD_DATA);
    if (added->tensors.dw)
        choose_method(added, DNN_BACKWARD_FILTER);
}

static void set_up_pooling(struct dnn_layer *added, const struct layer *layer)
{
    struct gpu *gpu = added->dnn->gpu;
    int height = (int)layer->window_height, width = (int)layer->window_width;
    CUDNN(gpu, cudnnCreatePoolingDescriptor(&added->pooling));
    CUDNN(gpu,
          cudnnSetPooling2dDescriptor(added->pooling, CUDNN_POOLING_MAX_DETERMINISTIC,
                                      CUDNN_PROPAGATE_NAN, height, width, 0, 0, height, width));
}

struct dnn_layer *dnn_add(struct dnn *dnn, const struct layer *layer, size_t batch,
                          const struct dnn_tensors *tensors)
{
    struct dnn_layer *added = ALLOC(struct dnn_layer);
    *added = (struct dnn_layer){.dnn = dnn, .next = dnn->layers, .tensors = *tensors};
    dnn->layers = added;
    added->x = describe_tensor(dnn->gpu, batch, layer->input);
    added->y = describe_tensor(dnn->gpu, batch, layer->output);
    if (layer->kind == LAYER_CONV)
        set_up_convolution(added, layer);
    else
        set_up_pooling(added, layer);
    return added;
}
