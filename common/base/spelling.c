#include "common/base/spelling.h"

#include <ctype.h>
#include <string.h>

enum {
    LETTERS_MAX = 64,
    SHORT_LETTERS_MAX = 4, /* with one letter changed, such a word is just another: bind, kind */
    LONG_LETTERS_LEAST = 8,
};

static void keep_letters(const char *name, char letters[LETTERS_MAX + 1])
{
    size_t count = 0;
    for (; *name && count < LETTERS_MAX; name++)
        if (isascii(*name) && isalnum(*name))
            letters[count++] = (char)tolower(*name);
    letters[count] = '\0';
}

/* A slip adds, drops or changes a letter, or swaps two. */
// NOLINTNEXTLINE(misc-no-recursion): to the number of slips
static bool is_within(const char *a, const char *b, int slips, bool may_change)
{
    while (*a && *a == *b)
        a++, b++;
    if (slips-- == 0 || *a == *b)
        return *a == *b;
    return (*a && is_within(a + 1, b, slips, may_change)) ||
           (*b && is_within(a, b + 1, slips, may_change)) ||
           (*a && *b && may_change && is_within(a + 1, b + 1, slips, may_change)) ||
           (*a && *b && a[0] == b[1] && a[1] == b[0] && is_within(a + 2, b + 2, slips, may_change));
}

bool spelling_is_near(const char *name, const char *meant)
{
    char a[LETTERS_MAX + 1], b[LETTERS_MAX + 1];
    keep_letters(name, a);
    keep_letters(meant, b);
    size_t length = strlen(b);
    return is_within(a, b, length < LONG_LETTERS_LEAST ? 1 : 2, length > SHORT_LETTERS_MAX);
}

bool spelling_starts_with(const char *name, const char *start)
{
    char a[LETTERS_MAX + 1], b[LETTERS_MAX + 1];
    keep_letters(name, a);
    keep_letters(start, b);
    return strncmp(a, b, strlen(b)) == 0;
}
