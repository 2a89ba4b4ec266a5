/* xml.h: a reply from S3 or STS, as its elements in the order in which they end. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/string_list.h"

/* A path leaves the root out: "Contents/Key", "Contents/Size", and then "Contents". */
struct xml {
    char *root;
    struct string_list paths, texts;
};

/* False, with *out zeroed, unless `text` is one whole document with no DTD. */
bool xml_parse(struct span text, struct xml *out);
void xml_free(struct xml *xml);

bool xml_root_is(const struct xml *xml, const char *name);
/* The text of the first element at `path`, or "". */
const char *xml_text(const struct xml *xml, const char *path);
/* Adds `text` with its markup escaped. */
void xml_append_escaped(struct bytes *out, const char *text);
