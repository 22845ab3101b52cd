#include "test/traffic_reports.h"

#include <math.h>

#include "base/number.h"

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
struct traffic_news traffic_reports_write(struct traffic_reports *reports)
{
    pthread_mutex_lock(&reports->lock);
    struct traffic_news news = {0};
    if (reports->trades) {
        news = (struct traffic_news){clock_now_ns(), reports->ours};
        int64_t known_ns = news.report.running ? news.report.known_ns : news.now_ns;
        news.report.known_ns = reports->peer_heard ? known_ns + reports->peer_ahead_ns : 0;
    }
    pthread_mutex_unlock(&reports->lock);
    return news;
}

void traffic_reports_read(struct traffic_reports *reports, const struct traffic_news *news)
{
    if (news->now_ns <= 0)
        return;
    int64_t now_ns = clock_now_ns();
    struct traffic_report theirs = news->report;
    theirs.known_ns = number_clamp(theirs.known_ns, 0, now_ns);
    for (int way = 0; way < 2; way++) {
        theirs.most[way] = fmax(theirs.most[way], 0);
        theirs.least[way] = fmax(theirs.least[way], 0);
    }
    pthread_mutex_lock(&reports->lock);
    reports->theirs = theirs;
    reports->peer_ahead_ns = news->now_ns - now_ns;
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
