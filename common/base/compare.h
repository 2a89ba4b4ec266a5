/* compare.h: the orders that sorts, search trees and caches need most. Each takes two keys, or two
 * structs that start with their keys. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline int compare_u64(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* The keys are `char *`. */
static inline int compare_text(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* False for a NULL text. */
static inline bool starts_with(const char *text, const char *start)
{
    return text && strncmp(text, start, strlen(start)) == 0;
}
