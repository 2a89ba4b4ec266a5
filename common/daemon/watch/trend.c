#include "common/daemon/watch/trend.h"

#include "common/base/minmax.h"
#include "common/rpc/protocol.h"

struct point_message {
    Millrace__TrendPoint message;
    Millrace__Rates rates;
};

bool trend_is_due(const struct trend *trend, int64_t uptime_ms)
{
    return trend->added == 0 ||
           uptime_ms / TREND_STEP_MS >
               trend->points[(trend->added - 1) % TREND_POINTS].uptime_ms / TREND_STEP_MS;
}

void trend_add(struct trend *trend, const struct trend_point *point)
{
    trend->points[trend->added++ % TREND_POINTS] = *point;
}

void trend_describe(const struct trend *trend, Millrace__StatusReply *status)
{
    size_t count = min_u64(trend->added, TREND_POINTS);
    status->n_trend = count;
    status->trend = protocol_message_list(count, sizeof(struct point_message));
    for (size_t i = 0; i < count; i++) {
        const struct trend_point *point = &trend->points[(trend->added - count + i) % TREND_POINTS];
        struct point_message *out = (struct point_message *)status->trend[i];
        millrace__trend_point__init(&out->message);
        out->rates = figures_rates_message(&point->load);
        out->message.rates = &out->rates;
        out->message.uptime_ms = (uint64_t)point->uptime_ms;
        out->message.records_taken = point->records_taken;
        out->message.wait_share = point->wait_share;
    }
}
