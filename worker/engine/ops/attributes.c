#include "worker/engine/ops/attributes.h"

#include <string.h>

static const Tf__Value no_value = TF__VALUE__INIT;
static const Tf__ValueList no_list = TF__VALUE_LIST__INIT;

const Tf__Value *attribute(const Tf__Node *node, const char *name)
{
    for (size_t i = 0; i < node->n_attributes; i++)
        if (node->attributes[i]->value && strcmp(node->attributes[i]->name, name) == 0)
            return node->attributes[i]->value;
    return &no_value;
}

const Tf__ValueList *attribute_list(const Tf__Node *node, const char *name)
{
    const Tf__Value *value = attribute(node, name);
    return value->list ? value->list : &no_list;
}

bool attribute_is_set(const Tf__Node *node, const char *name)
{
    return attribute(node, name) != &no_value;
}

bool attribute_flag_or(const Tf__Node *node, const char *name, bool otherwise)
{
    return attribute_is_set(node, name) ? attribute(node, name)->flag : otherwise;
}

bool attribute_is(const Tf__Node *node, const char *name, const char *text)
{
    ProtobufCBinaryData value = attribute(node, name)->string;
    return value.len == strlen(text) &&
           (value.len == 0 || memcmp(value.data, text, value.len) == 0);
}
