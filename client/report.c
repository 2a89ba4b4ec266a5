#include "client/report.h"

#include <stdio.h>

enum millrace_status report(const struct error *err, struct millrace_error *error)
{
    if (error)
        snprintf(error->message, sizeof error->message, "%s", err->message);
    switch (err->status) {
    case STATUS_INVALID:
        return MILLRACE_INVALID;
    case STATUS_TIMEOUT:
        return MILLRACE_TIMEOUT;
    case STATUS_STOPPED:
        return MILLRACE_SHUT_DOWN;
    case STATUS_UNTRUSTED:
        return MILLRACE_UNTRUSTED;
    case STATUS_NOT_FOUND:
    case STATUS_DENIED:
    case STATUS_BAD_DATA:
    case STATUS_CHANGED:
        return MILLRACE_BAD_DATA;
    default:
        return MILLRACE_FAILED;
    }
}
