#include "tools/sagemaker/reason.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

#define ERROR_MARK ": error: "

static void offer(struct reason *reason, const char *program, const char *message)
{
    bool from_trainer = strstr(program, "millrace-trainer") != NULL;
    if (reason->from_trainer || (reason->text[0] && !from_trainer))
        return;
    reason->from_trainer = from_trainer;
    snprintf(reason->text, sizeof reason->text, "%s", message);
}

/* In either --log_format. */
static void read_line(struct reason *reason, char *line)
{
    json_t *event = *line == '{' ? json_loads(line, 0, NULL) : NULL;
    const char *level, *program, *message;
    char *mark = strstr(line, ": ");
    if (event && json_unpack(event, "{s:s,s:s,s:s}", "level", &level, "program", &program,
                             "message", &message) == 0) {
        if (strcmp(level, "error") == 0)
            offer(reason, program, message);
    } else if (mark && strncmp(mark, ERROR_MARK, strlen(ERROR_MARK)) == 0) {
        *mark = '\0';
        offer(reason, line, mark + strlen(ERROR_MARK));
    }
    json_decref(event);
}

void reason_read(struct reason *reason, struct span log)
{
    for (size_t i = 0; i < log.size; i++) {
        if (log.data[i] == '\n') {
            reason->line[reason->line_size] = '\0';
            read_line(reason, reason->line);
            reason->line_size = 0;
        } else if (reason->line_size < sizeof reason->line - 1) {
            reason->line[reason->line_size++] = (char)log.data[i];
        }
    }
}
