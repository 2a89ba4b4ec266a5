/* options.h: the "config" of a Keras object, read so that no option can be overlooked: whatever is
 * set and has not been taken by the end is refused. A null is an option that is not set.
 * A bad value is refused too, and gives the fallback, so that reading goes on. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "trainer/keras/refusals.h"

struct options {
    json_t *unread;
    const char *layer; /* or NULL */
    const char *owner; /* the option or the loss whose own options these are, or NULL */
    struct refusals *refusals;
};

/* Keras writes an object as {"class_name": ..., "config": {...}}. The class is "" if it has none.
 */
const char *object_class(const json_t *object);
json_t *object_config(const json_t *object);
/* False for a user's class, even one with the name of Keras' own. */
bool object_is_built_in(const json_t *object);
/* A tuple or a NumPy value as plain JSON, and NULL for a null. */
json_t *object_unwrap(json_t *value);
bool text_is(const json_t *value, const char *text);
/* Keras has both "HeNormal" and "he_normal"; `plain` is "henormal". */
bool name_matches(const char *name, const char *plain);

/* What is taken lives as long as `config`. */
struct options options_open(json_t *config, const char *layer, struct refusals *refusals);
struct options options_open_inner(const struct options *outer, const char *key, json_t *object);
void options_close(struct options *options);

json_t *options_take(struct options *options, const char *key);
void options_refuse(struct options *options, const char *key, const json_t *value);
void options_rename(struct options *options, const char *old_key, const char *key);
/* For those that cannot change the result. The list ends with NULL. */
void options_ignore(struct options *options, const char *const *keys);
#define OPTIONS_IGNORE(options, ...) options_ignore((options), (const char *[]){__VA_ARGS__, NULL})

bool options_flag(struct options *options, const char *key, bool fallback);
float options_number(struct options *options, const char *key, float fallback, float least,
                     float most);
/* A count from 1. With a fallback of 0 it must be set. */
size_t options_count(struct options *options, const char *key, size_t fallback);
/* The same for the height and the width, which may be given as one. */
void options_pair(struct options *options, const char *key, size_t fallback, size_t pair[2]);
/* The place of the value among `words`, which end with NULL; 0 if it is not set. */
size_t options_choice(struct options *options, const char *key, const char *const *words);
#define OPTIONS_CHOICE(options, key, ...)                                                          \
    options_choice((options), (key), (const char *[]){__VA_ARGS__, NULL})

/* Refuses any value but this number, or a list of it. False counts as 0. */
void options_require(struct options *options, const char *key, double wanted);

/* Reads a whole number from `least` up to a limit that no sum of them can overflow. */
bool value_as_size(json_t *value, size_t least, size_t *size);
bool value_as_pair(json_t *value, size_t least, size_t pair[2]);
