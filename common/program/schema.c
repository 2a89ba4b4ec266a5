#include "common/program/schema.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "common/base/alloc.h"

static const struct schema worker_schemas[] = {
#include "common/program/schemas.inc"
};

/* Takes the first off a list with spaces between. */
static struct span take_word(const char **words)
{
    struct span word = {(const uint8_t *)*words, strcspn(*words, " ")};
    *words += word.size + strspn(*words + word.size, " ");
    return word;
}

static size_t parameter_count(const struct schema *schema)
{
    size_t count = 0;
    while (count < SYNTAX_ARGUMENTS_MAX && schema->parameters[count].name)
        count++;
    return count;
}

/* The number of parameters if none has the name. */
static size_t find_parameter(const struct schema *schema, const char *name)
{
    size_t at = 0, count = parameter_count(schema);
    while (at < count && strcmp(schema->parameters[at].name, name) != 0)
        at++;
    return at;
}

static enum status set_word(const struct parameter *parameter, const char *given,
                            struct attribute *out, struct error *err)
{
    for (const char *words = parameter->words; *words; out->integer++) {
        out->string = take_word(&words);
        if (out->string.size == strlen(given) &&
            strncasecmp(given, (const char *)out->string.data, out->string.size) == 0)
            return STATUS_OK;
    }
    error_format(err, STATUS_INVALID, "%s must be", parameter->name);
    for (const char *words = parameter->words, *before = " "; *words; before = ", ") {
        struct span word = take_word(&words);
        error_append(err, "%s%.*s", *words ? before : " or ", (int)word.size, word.data);
    }
    return STATUS_INVALID;
}

static enum status set_range(const struct parameter *parameter, const struct literal *literal,
                             struct attribute *out, struct error *err)
{
    bool takes_two = parameter->form == FORM_RANGE || parameter->form == FORM_SPREAD;
    const struct numbers *numbers = &literal->numbers;
    if (literal->is_list ? !takes_two || numbers->count != 2 : numbers->count != 1)
        return error_set(err, STATUS_INVALID, "%s must be a number%s", parameter->name,
                         takes_two ? ", or [low, high]" : "");
    double low = numbers->items[0], high = numbers->items[numbers->count - 1];
    if (parameter->form == FORM_SPREAD && !literal->is_list) {
        low = parameter->middle - high;
        high = parameter->middle + high;
    }
    if (low > high)
        return error_set(err, STATUS_INVALID, "%s must run from low to high, not from %g to %g",
                         parameter->name, low, high);
    bool whole = parameter->form == FORM_WHOLE, too_low = low < parameter->least;
    if (too_low || high > parameter->most || (whole && low != floor(low)))
        return error_set(err, STATUS_INVALID, "%s must be %sfrom %.10g to %.10g, not %.10g",
                         parameter->name, whole ? "a whole number " : "", parameter->least,
                         parameter->most, too_low ? low : high);
    out->number = low;
    out->integer = whole ? (int64_t)low : 0;
    out->n_numbers = takes_two ? 2 : 0;
    out->numbers = takes_two ? alloc_copy((double[]){low, high}, sizeof(double[2])) : NULL;
    return STATUS_OK;
}

static enum status set_value(const struct parameter *parameter, const struct literal *literal,
                             struct attribute *out, struct error *err)
{
    if (parameter->form == FORM_WORD)
        return set_word(parameter, literal->word, out, err);
    if (parameter->form != FORM_LIST)
        return set_range(parameter, literal, out, err);
    if (literal->numbers.count == 0)
        return error_set(err, STATUS_INVALID, "%s must be a number or a list", parameter->name);
    out->n_numbers = literal->numbers.count;
    out->numbers = alloc_copy(literal->numbers.items, out->n_numbers * sizeof(double));
    return STATUS_OK;
}

static enum status set_default(const struct parameter *parameter, const struct node *node,
                               struct attribute *out, struct error *err)
{
    const char *text = parameter->otherwise;
    if (!text)
        return error_set(err, STATUS_INVALID, "%s must be given", parameter->name);
    out->is_default = true;
    if (attribute_is_set(node, text)) {
        out->integer = attribute(node, text)->integer;
        return STATUS_OK;
    }
    struct literal literal;
    enum status st = syntax_take_literal(&text, &literal, err);
    return st == STATUS_OK ? set_value(parameter, &literal, out, err) : st;
}

static enum status refuse_argument(const struct schema *schema, const char *name, struct error *err)
{
    if (*name)
        error_format(err, STATUS_INVALID, "there is no argument '%s'; it takes", name);
    else
        error_format(err, STATUS_INVALID, "too many arguments; it takes");
    size_t count = parameter_count(schema);
    for (size_t i = 0; i < count; i++)
        error_append(err, "%s %s", i ? "," : "", schema->parameters[i].name);
    if (count == 0)
        error_append(err, " none");
    return STATUS_INVALID;
}

static enum status bind(const struct schema *schema, const struct call *call, struct node *node,
                        struct error *err)
{
    const struct literal *given[SYNTAX_ARGUMENTS_MAX] = {0};
    size_t count = parameter_count(schema);
    for (size_t i = 0; i < call->count; i++) {
        const char *name = call->arguments[i].name;
        size_t at = *name ? find_parameter(schema, name) : i;
        if (!*name && i > 0 && *call->arguments[i - 1].name)
            return error_set(err, STATUS_INVALID, "arguments without a name must come first");
        if (at >= count)
            return refuse_argument(schema, name, err);
        if (given[at])
            return error_set(err, STATUS_INVALID, "%s is given twice", name);
        given[at] = &call->arguments[i].value;
    }
    enum status st = STATUS_OK;
    for (size_t at = 0; at < count && st == STATUS_OK; at++) {
        const struct parameter *parameter = &schema->parameters[at];
        struct attribute *out = node_add(node, parameter->name);
        st = given[at] ? set_value(parameter, given[at], out, err)
                       : set_default(parameter, node, out, err);
    }
    return st;
}

static const struct schema *next_schema(const struct schema *schema)
{
    return schema + 1 == worker_schemas + COUNT_OF(worker_schemas) ? client_schemas : schema + 1;
}

enum status schema_bind(const struct call *call, const struct schema **schema, struct node *node,
                        struct error *err)
{
    for (*schema = worker_schemas; (*schema)->names[0]; *schema = next_schema(*schema)) {
        for (const char *const *name = (*schema)->names; *name; name++) {
            if (strcmp(*name, call->name) != 0)
                continue;
            node->op = *name;
            return bind(*schema, call, node, err) == STATUS_OK ? STATUS_OK
                                                               : error_wrap(err, "%s", *name);
        }
    }
    error_format(err, STATUS_INVALID, "there is no step '%s'; the steps are", call->name);
    const char *before = " ";
    for (const struct schema *each = worker_schemas; each->names[0]; each = next_schema(each))
        for (const char *const *name = each->names; *name; name++, before = ", ")
            error_append(err, "%s%s", before, *name);
    return STATUS_INVALID;
}
