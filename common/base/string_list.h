/* string_list.h: a growing list that owns copies of its strings. Zeroed, it is empty. */
#pragma once

#include <stddef.h>

struct string_list {
    char **items; /* once there is one, followed by NULL, as argv is */
    size_t count;
    size_t capacity;
};

void string_list_add(struct string_list *list, const char *text);
/* As string_list_add, but takes over a string from malloc. */
void string_list_adopt(struct string_list *list, char *text);
void string_list_add_all(struct string_list *list, const struct string_list *more);
void string_list_free(struct string_list *list);

/* The caller frees it. */
char *string_list_join(const struct string_list *list, const char *separator);

/* For a log: "a, b, c and 7 more", or "" for none. The caller frees it. */
char *string_list_summary(char *const *items, size_t count);
