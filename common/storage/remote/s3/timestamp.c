#include "common/storage/remote/s3/timestamp.h"

#include <locale.h>
#include <string.h>
#include <time.h>

#include "common/base/error.h"

/* So that it fits in nanoseconds too. */
static int64_t bounded(int64_t seconds)
{
    return seconds > 0 && seconds < INT64_MAX / 1000000000 ? seconds : 0;
}

int64_t timestamp_from_iso(const char *text)
{
    struct tm fields = {0}, zone = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &fields) : NULL;
    if (!rest)
        return 0;
    rest += strspn(rest, ".0123456789");
    if ((*rest == '+' || *rest == '-') && !strptime(rest, "%z", &zone))
        return 0;
    return bounded(timegm(&fields) - zone.tm_gmtoff);
}

int64_t timestamp_from_http(const char *text)
{
    /* A program that uses the library may have chosen other names for the months. */
    locale_t english = newlocale(LC_TIME_MASK, "C", (locale_t)0);
    ASSERT(english);
    struct tm fields = {0};
    const char *rest = text ? strptime_l(text, "%a, %d %b %Y %H:%M:%S", &fields, english) : NULL;
    freelocale(english);
    return rest ? bounded(timegm(&fields)) : 0;
}
