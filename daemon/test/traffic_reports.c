#include "test/traffic_reports.h"

#include <math.h>

#include "base/number.h"
#include "base/wire_values.h"

void traffic_reports_init(struct traffic_reports *reports)
{
    *reports = (struct traffic_reports){0};
    pthread_mutex_init(&reports->lock, NULL);
}

void traffic_reports_destroy(struct traffic_reports *reports)
{
    pthread_mutex_destroy(&reports->lock);
}

void traffic_reports_clear(struct traffic_reports *reports)
{
    pthread_mutex_lock(&reports->lock);
    reports->ours = reports->theirs = (struct traffic_report){0};
    reports->trades = reports->hurries = false;
    pthread_mutex_unlock(&reports->lock);
}

void traffic_reports_set_ours(struct traffic_reports *reports, const struct traffic_report *ours,
                              bool hurries)
{
    pthread_mutex_lock(&reports->lock);
    reports->ours = *ours;
    reports->trades = true;
    reports->hurries = hurries;
    pthread_mutex_unlock(&reports->lock);
}

struct traffic_report traffic_reports_theirs(struct traffic_reports *reports)
{
    pthread_mutex_lock(&reports->lock);
    struct traffic_report theirs = reports->theirs;
    pthread_mutex_unlock(&reports->lock);
    return theirs;
}

/* The time goes on the receiver's clock, erring early: that clock showed its last report's time
 * before this host had the report. */
json_t *traffic_reports_write(struct traffic_reports *reports)
{
    pthread_mutex_lock(&reports->lock);
    const struct traffic_report *ours = &reports->ours;
    int64_t now_ns = clock_now_ns();
    int64_t known_ns = (ours->running ? ours->known_ns : now_ns) + reports->peer_ahead_ns;
    json_t *report = NULL;
    if (reports->trades)
        report = json_pack("{s:I, s:I, s:[f, f], s:[f, f], s:b}", "now_ns", now_ns, "known_ns",
                           reports->peer_heard ? known_ns : 0, "most", ours->most[0], ours->most[1],
                           "least", ours->least[0], ours->least[1], "running", ours->running);
    pthread_mutex_unlock(&reports->lock);
    return report;
}

static void read_bytes(const json_t *report, const char *key, double bytes[2])
{
    for (size_t way = 0; way < 2; way++) {
        double value = json_number_value(json_array_get(json_object_get(report, key), way));
        bytes[way] = fmin(fmax(value, 0), (double)INT64_MAX);
    }
}

void traffic_reports_read(struct traffic_reports *reports, const json_t *report)
{
    if (!json_is_object(report))
        return;
    int64_t now_ns = clock_now_ns();
    struct traffic_report theirs = {
        .known_ns = number_clamp(wire_integer(report, "known_ns"), 0, now_ns),
        .running = wire_flag(report, "running"),
    };
    read_bytes(report, "most", theirs.most);
    read_bytes(report, "least", theirs.least);
    pthread_mutex_lock(&reports->lock);
    reports->theirs = theirs;
    reports->peer_ahead_ns =
        number_clamp(wire_integer(report, "now_ns"), 0, INT64_MAX / 2) - now_ns;
    reports->peer_heard = true;
    pthread_mutex_unlock(&reports->lock);
}

bool traffic_reports_hurry(struct traffic_reports *reports)
{
    pthread_mutex_lock(&reports->lock);
    bool hurries = reports->hurries;
    pthread_mutex_unlock(&reports->lock);
    return hurries;
}
