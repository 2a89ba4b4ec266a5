#include "common/format/format.h"

const struct format *const formats[] = {
    &tfrecord_format, &hdf5_format, &lines_format, &fixed_length_format, NULL,
};
