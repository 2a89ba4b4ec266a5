/* timestamp.h: the two ways in which AWS writes a time. Each gives whole seconds since 1970, or 0
 * if the text is NULL or not such a time. */
#pragma once

#include <stdint.h>

/* "2026-01-31T12:00:00.000Z", or with an offset */
int64_t timestamp_from_iso(const char *text);
/* "Sat, 31 Jan 2026 12:00:00 GMT" */
int64_t timestamp_from_http(const char *text);
