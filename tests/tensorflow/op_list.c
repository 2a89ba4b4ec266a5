/* Prints the op table as JSON, for tests/harness/op_reference.py. */
#include <stdio.h>
#include <stdlib.h>

#include "worker/engine/ops/op_table.h"
#include "worker/tensorflow/graph/all_ops.h"

static void print_names(const char *key, const struct op *const *groups)
{
    printf("\"%s\": \"", key);
    for (; *groups; groups++)
        for (const struct op *op = *groups; op->name; op++)
            if (op->outputs)
                printf("%s ", op->name);
    printf("\",\n");
}

static void print_text(const char *key, const char *text)
{
    printf("\"%s\": \"", key);
    for (; text && *text; text++)
        printf(*text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
    printf("\", ");
}

static void print_schema(const struct schema *schema)
{
    printf("{\"rule\": %d, ", schema->rule);
    print_text("doc", schema->doc);
    printf("\"names\": [");
    for (size_t i = 0; schema->names[i]; i++)
        printf("%s\"%s\"", i ? ", " : "", schema->names[i]);
    printf("], \"parameters\": [");
    for (size_t i = 0; i < SYNTAX_ARGUMENTS_MAX && schema->parameters[i].name; i++) {
        const struct parameter *each = &schema->parameters[i];
        printf("%s{\"form\": %d, ", i ? ", " : "", each->form);
        print_text("name", each->name);
        print_text("otherwise", each->otherwise);
        print_text("words", each->words);
        printf("\"bounds\": [%.17g, %.17g, %.17g]}", each->least, each->most, each->middle);
    }
    printf("]}");
}

int main(void)
{
    printf("{");
    print_names("datasets", graph_op_table);
    print_names("tensors", op_table);
    printf("\"schemas\": [");
    for (const struct op *const *group = op_table; *group; group++) {
        for (const struct op *op = *group; op->name; op++) {
            if (op->schema) {
                print_schema(op->schema);
                printf(",\n");
            }
        }
    }
    for (const struct schema *schema = client_schemas; schema->names[0]; schema++) {
        print_schema(schema);
        printf(schema[1].names[0] ? ",\n" : "]}\n");
    }
    return EXIT_SUCCESS;
}
