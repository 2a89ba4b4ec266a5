/* encoded_image.h: small pictures with smooth and sharp parts, as files. The caller frees them. */
#pragma once

#include "common/base/bytes.h"

/* Of one picture in three channels. The JPEG's colours are subsampled. */
struct bytes encoded_png(uint32_t height, uint32_t width);
struct bytes encoded_jpeg(uint32_t height, uint32_t width);
