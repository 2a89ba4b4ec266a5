#include "trainer/keras/options.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

const char *object_class(const json_t *object)
{
    const char *name = json_string_value(json_object_get(object, "class_name"));
    return name ? name : "";
}

json_t *object_config(const json_t *object)
{
    return json_object_get(object, "config");
}

bool object_is_built_in(const json_t *object)
{
    static const char *const packages[] = {"keras", "tf_keras", "tensorflow"};
    const json_t *module = json_object_get(object, "module");
    const char *name = json_string_value(module);
    for (size_t i = 0; name && i < COUNT_OF(packages); i++)
        if (strcspn(name, ".") == strlen(packages[i]) &&
            strncmp(name, packages[i], strlen(packages[i])) == 0)
            return true;
    return !module;
}

bool text_is(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

bool name_matches(const char *name, const char *plain)
{
    for (; *name; name++)
        if (*name != '_' && tolower((unsigned char)*name) != *plain++)
            return false;
    return !*plain;
}

json_t *object_unwrap(json_t *value)
{
    const char *class = object_class(value);
    json_t *inner = NULL;
    if (text_is(json_object_get(value, "type"), "ndarray"))
        inner = json_object_get(value, "value");
    else if (strcmp(class, "__tuple__") == 0 || strcmp(class, "__numpy__") == 0)
        inner = json_object_get(object_config(value), "value");
    if (!inner && strcmp(class, "__tuple__") == 0)
        inner = json_object_get(value, "items");
    return inner ? inner : json_is_null(value) ? NULL : value;
}

struct options options_open(json_t *config, const char *layer, struct refusals *refusals)
{
    json_t *unread = json_is_object(config) ? json_copy(config) : json_object();
    ASSERT(unread);
    return (struct options){.unread = unread, .layer = layer, .refusals = refusals};
}

struct options options_open_inner(const struct options *outer, const char *key, json_t *object)
{
    struct options inner = options_open(object_config(object), outer->layer, outer->refusals);
    inner.owner = key;
    return inner;
}

void options_close(struct options *options)
{
    const char *key;
    json_t *value;
    json_object_foreach(options->unread, key, value)
    {
        if (!json_is_null(value))
            options_refuse(options, key, value);
    }
    json_decref(options->unread);
}

json_t *options_take(struct options *options, const char *key)
{
    json_t *value = json_object_get(options->unread, key);
    json_object_del(options->unread, key);
    return object_unwrap(value);
}

void options_refuse(struct options *options, const char *key, const json_t *value)
{
    const json_t *class = json_object_get(value, "class_name");
    if (text_is(class, "function"))
        class = object_config(value);
    char *shown = json_dumps(class ? class : value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(7));
    refusals_add(options->refusals, options->layer, "%s%s%.60s%s%.60s is %s",
                 options->owner ? options->owner : "", options->owner ? "'s " : "", key,
                 shown ? " " : "", shown ? shown : "", value ? "not supported" : "missing");
    free(shown);
}

void options_rename(struct options *options, const char *old_key, const char *key)
{
    json_t *value = json_object_get(options->unread, old_key);
    if (!value || json_object_get(options->unread, key))
        return;
    json_object_set(options->unread, key, value);
    json_object_del(options->unread, old_key);
}

void options_ignore(struct options *options, const char *const *keys)
{
    for (; *keys; keys++)
        json_object_del(options->unread, *keys);
}

bool options_flag(struct options *options, const char *key, bool fallback)
{
    const json_t *value = options_take(options, key);
    if (json_is_boolean(value))
        return json_is_true(value);
    if (json_is_integer(value))
        return json_integer_value(value) != 0;
    if (value)
        options_refuse(options, key, value);
    return fallback;
}

float options_number(struct options *options, const char *key, float fallback, float least,
                     float most)
{
    const json_t *value = options_take(options, key);
    double number = json_number_value(value);
    if (json_is_number(value) && number >= least && number <= most)
        return (float)number;
    if (value)
        options_refuse(options, key, value);
    return fallback;
}

bool value_as_size(json_t *value, size_t least, size_t *size)
{
    value = object_unwrap(value);
    json_int_t number = json_integer_value(value);
    if (!json_is_integer(value) || number < (json_int_t)least || number > INT32_MAX)
        return false;
    *size = (size_t)number;
    return true;
}

bool value_as_pair(json_t *value, size_t least, size_t pair[2])
{
    value = object_unwrap(value);
    bool two = json_array_size(value) == 2;
    return value_as_size(two ? json_array_get(value, 0) : value, least, &pair[0]) &&
           value_as_size(two ? json_array_get(value, 1) : value, least, &pair[1]);
}

size_t options_count(struct options *options, const char *key, size_t fallback)
{
    json_t *value = options_take(options, key);
    size_t count = fallback;
    if ((value || !fallback) && !value_as_size(value, 1, &count))
        options_refuse(options, key, value);
    return count;
}

void options_pair(struct options *options, const char *key, size_t fallback, size_t pair[2])
{
    json_t *value = options_take(options, key);
    pair[0] = pair[1] = fallback;
    if ((value || !fallback) && !value_as_pair(value, 1, pair))
        options_refuse(options, key, value);
}

size_t options_choice(struct options *options, const char *key, const char *const *words)
{
    const json_t *value = options_take(options, key);
    for (size_t i = 0; words[i]; i++)
        if (text_is(value, words[i]))
            return i;
    if (value)
        options_refuse(options, key, value);
    return 0;
}

static bool equals(const json_t *value, double wanted)
{
    return json_is_number(value) ? json_number_value(value) == wanted
                                 : json_is_false(value) && wanted == 0;
}

void options_require(struct options *options, const char *key, double wanted)
{
    const json_t *value = options_take(options, key);
    size_t matches = 0;
    while (equals(json_array_get(value, matches), wanted))
        matches++;
    if (value && !equals(value, wanted) && (matches == 0 || matches < json_array_size(value)))
        options_refuse(options, key, value);
}
