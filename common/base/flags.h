/* flags.h: command lines. Flags take `-` or `_`, and `--a b` or `--a=b`.
 * Each flag writes to a variable of the caller's, whose value beforehand is the default that
 * --help shows. Names, help and argv are borrowed, and so are the strings stored from argv. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/string_list.h"

enum {
    EXIT_USAGE = 2
};

struct flags;

/* --help opens with "Usage: <command> <synopsis>" and the description. */
struct flags *flags_create(const char *command, const char *synopsis, const char *description);
void flags_destroy(struct flags *flags);

/* Starts a titled group in --help. */
void flags_section(struct flags *flags, const char *title);

/* `--name` alone means true; `--name=false` and `--name False` are understood. */
void flags_bool(struct flags *flags, const char *name, bool *value, const char *help);
/* A default outside [min, max] stands for "not set", and --help does not show it. */
void flags_int(struct flags *flags, const char *name, int64_t *value, int64_t min, int64_t max,
               const char *help);
void flags_double(struct flags *flags, const char *name, double *value, double min, double max,
                  const char *help);
void flags_string(struct flags *flags, const char *name, const char *placeholder,
                  const char **value, const char *help);
/* May be repeated. The caller frees the list. */
void flags_list(struct flags *flags, const char *name, const char *placeholder,
                struct string_list *values, const char *help);
/* Stores an index into `choices`, which ends with NULL. */
void flags_choice(struct flags *flags, const char *name, int *value, const char *const *choices,
                  const char *help);

/* Another spelling of the flag `name`, which has been added already. */
void flags_alias(struct flags *flags, const char *alias, const char *name);

/* Makes the flag added last compulsory. */
void flags_require(struct flags *flags);
/* Of a flag that is given twice, the last value counts. For the string flag added last, which users
 * may expect to add up, this has a warning name the value that is dropped. */
void flags_warn_if_replaced(struct flags *flags);
/* Makes a compulsory flag optional again. */
void flags_waive(struct flags *flags, const char *name);
/* Accepts from `min` to `max` arguments that are not flags. The caller frees the list. */
void flags_operands(struct flags *flags, const char *placeholder, struct string_list *values,
                    size_t min, size_t max);
/* Unknown arguments then earn a warning instead of an error, except those for which `meant` names a
 * flag that is too important to lose to a slip. It gives NULL for the others. */
void flags_tolerate_unknown(struct flags *flags, const char *(*meant)(const char *name));

/* Parses argv[1..]. False means that the program should exit with *exit_code: it has printed the
 * help, the version or what is wrong, or --check_flags asked for no more than parsing. */
MUST_USE bool flags_parse(struct flags *flags, int argc, char *const *argv, int *exit_code);

bool flags_given(const struct flags *flags, const char *name);
/* Adds "--name=value" to `argv` for each time that the flag was given, to hand it to a child. */
void flags_forward(const struct flags *flags, const char *name, struct string_list *argv);
/* Every flag, and then the operands. */
void flags_forward_all(const struct flags *flags, struct string_list *argv);

/* A flag's value in one standard spelling, or "" for an unset string. A list's are joined by " and
 * ". The caller frees it. */
char *flags_text(const struct flags *flags, const char *name);
/* The flags in the order of their declaring, without aliases, and then NULL. */
const char *flags_name(const struct flags *flags, size_t index);
/* Sets a flag from `text`, which is borrowed, unless the command line gave it. */
MUST_USE enum status flags_assume(struct flags *flags, const char *name, const char *text,
                                  struct error *err);

/* Reports wrong usage that only the caller can see, and returns EXIT_USAGE. */
int flags_usage_error(const struct flags *flags, const char *format, ...) PRINTF_LIKE(2, 3);
