#include "trainer/keras/refusals.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    NAMES_MAX = 3,
    /* Leaves room in an error for the file's name. */
    REPORT_BYTES_MAX = ERROR_MESSAGE_BYTES - 400,
};

static void add_name(struct refusal *refusal, const char *layer)
{
    char quoted[REFUSAL_NAMES_BYTES / NAMES_MAX - 2];
    snprintf(quoted, sizeof quoted, "'%.*s'", (int)sizeof quoted - 3, layer);
    if (strstr(refusal->names, quoted))
        return;
    if (refusal->named == NAMES_MAX) {
        refusal->unnamed++;
        return;
    }
    size_t used = strlen(refusal->names);
    snprintf(refusal->names + used, sizeof refusal->names - used, "%s%s", used ? ", " : "", quoted);
    refusal->named++;
}

void refusals_add(struct refusals *refusals, const char *layer, const char *format, ...)
{
    struct refusal fresh = {0};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.cause, sizeof fresh.cause, format, arguments);
    va_end(arguments);

    size_t at = 0;
    while (at < refusals->count && strcmp(refusals->items[at].cause, fresh.cause) != 0)
        at++;
    if (at == REFUSALS_CAUSES_MAX) {
        refusals->untold++;
        return;
    }
    if (at == refusals->count)
        refusals->items[refusals->count++] = fresh;
    if (layer)
        add_name(&refusals->items[at], layer);
}

static void tell(const struct refusal *refusal, struct error *err)
{
    if (refusal->named)
        error_append(err, "layer%s %s", refusal->named > 1 ? "s" : "", refusal->names);
    if (refusal->unnamed)
        error_append(err, " and %zu more", refusal->unnamed);
    error_append(err, "%s%s", refusal->named ? ": " : "", refusal->cause);
}

enum status refusals_report(const struct refusals *refusals, struct error *err)
{
    if (refusals->count == 0)
        return STATUS_OK;
    *err = (struct error){.status = STATUS_UNSUPPORTED};
    size_t told = 0;
    for (; told < refusals->count; told++) {
        const struct refusal *refusal = &refusals->items[told];
        size_t size = strlen(refusal->names) + strlen(refusal->cause);
        if (strlen(err->message) + size > REPORT_BYTES_MAX)
            break;
        error_append(err, "%s", told ? "; " : "");
        tell(refusal, err);
    }
    size_t left = refusals->count - told + refusals->untold;
    if (left)
        error_append(err, "; and %zu more", left);
    return STATUS_UNSUPPORTED;
}
