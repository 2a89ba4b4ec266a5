#include "common/format/codec/codec.h"

const struct codec *const codecs[COMPRESSION_COUNT] = {
    [COMPRESSION_NONE] = &(const struct codec){.name = "NONE"},
    [COMPRESSION_GZIP] = &gzip_codec,
    [COMPRESSION_ZLIB] = &zlib_codec,
};
