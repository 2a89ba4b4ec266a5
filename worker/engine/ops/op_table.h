/* op_table.h: the ops on tensors, in groups that each end with an op that has no name. */
#pragma once

#include "worker/engine/ops/op.h"

extern const struct op assertion_ops[], conversion_ops[], decode_image_ops[], elementwise_ops[],
    fill_ops[], join_ops[], parse_ops[], plumbing_ops[], read_file_ops[], reduction_ops[],
    shape_ops[], slice_ops[], strided_slice_ops[], colour_ops[], random_box_ops[],
    random_number_ops[], resampling_ops[];

/* Ends with NULL. */
extern const struct op *const op_table[];
