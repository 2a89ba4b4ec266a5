#include "tools/hdf5/refusal.h"

#include <hdf5.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    CAUSE_BYTES = 128
};

void refusal_set(struct hdf5_dataset *dataset, enum column_fault fault, const char *format, ...)
{
    if (dataset->refusal[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(dataset->refusal, sizeof dataset->refusal, format, arguments);
    va_end(arguments);
    dataset->fault = fault;
}

static herr_t note_cause(unsigned depth, const H5E_error2_t *error, void *cause)
{
    if (depth == 0 && error->desc)
        snprintf(cause, CAUSE_BYTES, "%s", error->desc);
    return 0;
}

const char *refusal_library_cause(void)
{
    static char cause[CAUSE_BYTES];
    snprintf(cause, sizeof cause, "it does not add up");
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note_cause, cause);
    return cause;
}

void refusal_from_library(struct hdf5_dataset *dataset)
{
    const char *cause = refusal_library_cause();
    if (strstr(cause, "bad version number for layout") ||
        strstr(cause, "bad version number for datatype"))
        refusal_set(dataset, COLUMN_UNAVAILABLE,
                    "is in a format newer than libhdf5 %d.%d reads (%s); write it again "
                    "without libver=\"latest\", or with libver=(\"v110\", \"v110\")",
                    H5_VERS_MAJOR, H5_VERS_MINOR, cause);
    else
        refusal_set(dataset, COLUMN_DAMAGED, "is damaged: %s", cause);
}
