/* sniff.h: tells what a file is from its first bytes. */
#pragma once

#include "common/format/codec/codec.h"

enum {
    SNIFF_BYTES = 512 /* more would change no answer */
};

/* NONE for whatever is in none of the codecs. */
enum compression sniff_compression(struct span head);

/* For content that is not what was hoped for: "a zip archive; unpack it", or NULL if unknown. */
const char *sniff_describe(struct span head);
