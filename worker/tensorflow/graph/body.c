#include "worker/tensorflow/graph/body.h"

#include <string.h>

#include "common/base/alloc.h"

enum mark {
    UNSEEN,
    OPEN,
    ORDERED,
};

/* A walk without recursion, since a chain of nodes may be long. */
struct walk {
    struct body *body;
    uint8_t *marks;
    size_t *path, *next_input, depth;
};

struct key {
    const char *text;
    size_t length;
};

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct body_name *)left)->text, ((const struct body_name *)right)->text);
}

static int compare_key(const void *left, const void *right)
{
    const struct key *key = left;
    const char *name = ((const struct body_name *)right)->text;
    int order = strncmp(key->text, name, key->length);
    return order ? order : -(name[key->length] != '\0');
}

/* What is no number gives an index that no output has. */
static size_t read_index(const char *text)
{
    return *text && !text[strspn(text, "0123456789")] ? strtoul(text, NULL, 10) : SIZE_MAX;
}

enum status body_resolve(const struct body *body, const char *text, struct body_reference *out,
                         struct error *err)
{
    *out = (struct body_reference){.is_control = *text == '^'};
    const struct key key = {text + out->is_control, strcspn(text + out->is_control, ":")};
    const struct body_name *name = bsearch(
        &key, body->names, body->argument_count + body->node_count, sizeof *name, compare_key);
    if (!name)
        return error_set(err, STATUS_INVALID, "there is no node for the input '%.200s'", text);
    out->is_argument = name->index < body->argument_count;
    out->source = name->index - (out->is_argument ? 0 : body->argument_count);

    const char *first = key.text + key.length, *last = strrchr(first, ':');
    if (last)
        out->index = read_index(last + 1);
    if (last && last != first) {
        out->output = first + 1;
        out->output_length = (size_t)(last - out->output);
    }
    return STATUS_OK;
}

static enum status name_all(struct body *body, Tf__Argument *const *arguments, struct error *err)
{
    size_t count = body->argument_count + body->node_count;
    body->names = ALLOC_ARRAY(struct body_name, count);
    for (size_t i = 0; arguments && i < body->argument_count; i++)
        body->names[i] = (struct body_name){arguments[i]->name, i};
    for (size_t i = body->argument_count; i < count; i++)
        body->names[i] = (struct body_name){body->nodes[i - body->argument_count]->name, i};
    qsort(body->names, count, sizeof *body->names, compare_names);
    for (size_t i = 1; i < count; i++)
        if (compare_names(&body->names[i - 1], &body->names[i]) == 0)
            return error_set(err, STATUS_INVALID, "two nodes are named '%.200s'",
                             body->names[i].text);
    return STATUS_OK;
}

static enum status enter(struct walk *walk, const char *text, struct error *err)
{
    struct body_reference reference;
    if (body_resolve(walk->body, text, &reference, err) != STATUS_OK)
        return error_status(err);
    if (reference.is_argument || walk->marks[reference.source] == ORDERED)
        return STATUS_OK;
    if (walk->marks[reference.source] == OPEN)
        return error_set(err, STATUS_INVALID, "the graph has a cycle, through '%.200s'", text);
    walk->marks[reference.source] = OPEN;
    walk->path[walk->depth++] = reference.source;
    return STATUS_OK;
}

static enum status order_from(struct walk *walk, const char *root, struct error *err)
{
    struct body *body = walk->body;
    enum status st = enter(walk, root, err);
    while (st == STATUS_OK && walk->depth > 0) {
        size_t at = walk->path[walk->depth - 1];
        if (walk->next_input[at] < body->nodes[at]->n_inputs) {
            st = enter(walk, body->nodes[at]->inputs[walk->next_input[at]++], err);
        } else {
            walk->marks[at] = ORDERED;
            body->order[body->order_count++] = at;
            walk->depth--;
        }
    }
    return st;
}

static enum status order_all(struct body *body, Tf__Binding *const *controls, size_t control_count,
                             struct error *err)
{
    struct walk walk = {.body = body,
                        .marks = ALLOC_ARRAY(uint8_t, body->node_count),
                        .path = ALLOC_ARRAY(size_t, body->node_count),
                        .next_input = ALLOC_ARRAY(size_t, body->node_count)};
    body->order = ALLOC_ARRAY(size_t, body->node_count);
    enum status st = STATUS_OK;
    for (size_t i = 0; i < control_count && st == STATUS_OK; i++)
        st = order_from(&walk, controls[i]->source, err);
    for (size_t i = 0; i < body->result_count && st == STATUS_OK; i++)
        st = order_from(&walk, body->results[i], err);
    free(walk.marks);
    free(walk.path);
    free(walk.next_input);
    return st;
}

static int compare_bindings(const void *left, const void *right)
{
    return strcmp((*(Tf__Binding *const *)left)->name, (*(Tf__Binding *const *)right)->name);
}

static enum status bind_results(const Tf__Function *function, struct body *body, struct error *err)
{
    const Tf__Signature *signature = function->signature;
    Tf__Binding **sorted = alloc_copy(function->results, function->n_results * sizeof(void *));
    qsort(sorted, function->n_results, sizeof(void *), compare_bindings);
    body->results = ALLOC_ARRAY(const char *, signature->n_outputs);
    for (; body->result_count < signature->n_outputs; body->result_count++) {
        const Tf__Binding *key =
            &(Tf__Binding){.name = signature->outputs[body->result_count]->name};
        Tf__Binding *const *found =
            bsearch(&key, sorted, function->n_results, sizeof(void *), compare_bindings);
        if (!found)
            break;
        body->results[body->result_count] = (*found)->source;
    }
    free(sorted);
    if (body->result_count < signature->n_outputs)
        return error_set(err, STATUS_INVALID, "one of its results has no source");
    return STATUS_OK;
}

enum status body_of_function(const Tf__Function *function, struct body *body, struct error *err)
{
    *body = (struct body){.nodes = function->nodes,
                          .node_count = function->n_nodes,
                          .argument_count = function->signature->n_inputs};
    if (name_all(body, function->signature->inputs, err) != STATUS_OK ||
        bind_results(function, body, err) != STATUS_OK)
        return error_status(err);
    return order_all(body, function->control_results, function->n_control_results, err);
}

enum status body_of_graph(const Tf__Graph *graph, struct body *body, struct error *err)
{
    *body = (struct body){
        .nodes = graph->nodes, .node_count = graph->n_nodes, .results = ALLOC(const char *)};
    for (size_t i = 0; i < graph->n_nodes; i++) {
        if (strcmp(graph->nodes[i]->op, "_Retval") == 0 && graph->nodes[i]->n_inputs > 0) {
            body->results[0] = graph->nodes[i]->inputs[0];
            body->result_count++;
        }
    }
    if (body->result_count != 1)
        return error_set(err, STATUS_INVALID, "the graph needs one _Retval node");
    if (name_all(body, NULL, err) != STATUS_OK)
        return error_status(err);
    return order_all(body, NULL, 0, err);
}

void body_free(struct body *body)
{
    free(body->names);
    free(body->results);
    free(body->order);
    *body = (struct body){0};
}
