/* Tells a port's record what the test's own probe and runs put on the wire, and stands the test
 * down when there is more. */
#include <math.h>
#include <string.h>

#include "base/number.h"
#include "test/traffic_watch_internal.h"

/* A test that stays whatever it sees only needs the total. */
#define SLOW_READ_NS (50 * NS_PER_MS)
#define HOLDERS_NS (100 * NS_PER_MS)
/* What a loss makes a queue pair send again has gone by then. */
#define RESEND_NS NS_PER_S
/* For traffic that nothing bounds. No port is faster. */
#define FASTEST_BYTES_PER_S 4e11
/* An allowance hides as much of others' traffic until the counter next moves. Where that takes
 * long, it is kept small: a bond carries a few times its rate, and a probe some megabytes. */
#define MOST_LINK_RATES 4
#define MOST_PROBE_BYTES 8e6

static const double nothing[2] = {0, 0};

void traffic_watch_bound(struct traffic_watch *watch, struct own_source *source,
                         const double most[2], int64_t known_ns, const double least[2])
{
    pthread_mutex_lock(&watch->usage->lock);
    foreign_bound_source(&watch->usage->foreign, source, most, known_ns, least, clock_now_ns());
    pthread_mutex_unlock(&watch->usage->lock);
}

void traffic_watch_write_off(struct traffic_watch *watch, struct own_source *source,
                             int64_t since_ns, double cap)
{
    double link_bytes_per_s = (double)watch->nic->local.link_bits_per_s / 8;
    double span_s = clock_seconds(clock_now_ns() - since_ns);
    double bytes = FASTEST_BYTES_PER_S * span_s;
    if (watch->bytes.refresh_ns && link_bytes_per_s > 0)
        bytes = fmin(MOST_LINK_RATES * link_bytes_per_s * span_s, cap);
    double most[] = {source->most[0] + bytes, source->most[1] + bytes};
    traffic_watch_bound(watch, source, most, OWN_FOR_GOOD, most);
}

void traffic_watch_apply_their_report(struct traffic_watch *watch, bool last)
{
    struct traffic_report theirs = traffic_reports_theirs(&watch->reports);
    if (watch->account.has_run && !traffic_watch_is_light(watch) && !watch->terms.counts_arrivals)
        traffic_watch_bound(watch, &watch->far, (double[]){theirs.most[1], theirs.most[0]},
                            last && !theirs.running ? OWN_FOR_GOOD : theirs.known_ns,
                            (double[]){theirs.least[1], theirs.least[0]});
}

void traffic_watch_begin_probe(struct traffic_watch *watch)
{
    if (traffic_watch_is_light(watch) || watch->account.probing_ns)
        return;
    double bytes = watch->terms.probe_bytes_at_most;
    watch->account.probing_ns = clock_now_ns();
    traffic_watch_bound(watch, &watch->near, (double[]){bytes, bytes},
                        bytes > 0 ? OWN_FOR_GOOD : watch->account.probing_ns, nothing);
}

void traffic_watch_note_probe(struct traffic_watch *watch, double bytes_per_s)
{
    pthread_mutex_lock(&watch->usage->lock);
    port_usage_note_probe(watch->usage, 8 * bytes_per_s);
    pthread_mutex_unlock(&watch->usage->lock);
}

void traffic_watch_end_probe(struct traffic_watch *watch)
{
    struct traffic_account *account = &watch->account;
    if (!account->probing_ns)
        return;
    if (watch->near.known_ns != OWN_FOR_GOOD)
        traffic_watch_write_off(watch, &watch->near, account->probing_ns, MOST_PROBE_BYTES);
    memcpy(account->probed, watch->near.most, sizeof account->probed);
    account->probing_ns = 0;
}

static void publish(struct traffic_watch *watch, const struct traffic_report *report)
{
    const double *probed = watch->account.probed;
    traffic_watch_bound(watch, &watch->near,
                        (double[]){probed[0] + report->most[0], probed[1] + report->most[1]},
                        report->running ? report->known_ns : OWN_FOR_GOOD,
                        (double[]){probed[0] + report->least[0], probed[1] + report->least[1]});
    watch->account.report = *report;
    traffic_reports_set_ours(&watch->reports, report, watch->terms.yields);
}

static void report_running(struct traffic_watch *watch)
{
    struct traffic_report report = watch->account.report;
    report.running = true;
    report.known_ns = clock_now_ns();
    publish(watch, &report);
}

void traffic_watch_begin_load(struct traffic_watch *watch, const struct engine *load)
{
    watch->account.load = load;
    report_running(watch);
}

void traffic_watch_begin_run(struct traffic_watch *watch, uint32_t size)
{
    struct traffic_account *account = &watch->account;
    if (traffic_watch_is_light(watch))
        return;
    if (!account->has_run) {
        traffic_watch_read(watch);
        traffic_watch_mark_foreign(watch);
        if (!watch->terms.counts_arrivals)
            traffic_watch_bound(watch, &watch->far, nothing, watch->marked_ns, nothing);
        pthread_mutex_lock(&watch->usage->lock);
        watch->usage->runs++;
        watch->usage->runners++;
        pthread_mutex_unlock(&watch->usage->lock);
    }
    account->has_run = true;
    account->size = size;
    if (!account->load)
        report_running(watch);
}

/* Adds what may have been sent again. It stays allowed for until it must have gone. */
static void allow_for_resends(struct traffic_watch *watch, const double resend[2],
                              struct traffic_report *report)
{
    struct traffic_account *account = &watch->account;
    int64_t now_ns = clock_now_ns();
    double losses = resends_count(&watch->resends, watch->usage, &report->known_ns);
    /* A link that loses packets may have lost one more than its counters show yet. */
    losses += !report->running && losses + account->resent[0] > 0;
    bool aged = now_ns - account->aged_ns >= RESEND_NS;
    for (int way = 0; way < 2; way++) {
        if (aged) {
            account->resent_surely[way] = account->resent_ageing[way];
            account->resent_ageing[way] = account->resent[way];
        }
        account->resent[way] += losses * resend[way];
        report->most[way] += account->resent[way];
        report->least[way] += account->resent_surely[way];
    }
    account->aged_ns = aged ? now_ns : account->aged_ns;
}

/* Sums up what is under way. Start it with begin_tally. */
struct tally {
    struct traffic_report report;
    double resend[2];
    bool has_resends;
};

static struct tally begin_tally(const struct traffic_watch *watch, int64_t known_ns)
{
    const double *finished = watch->account.finished;
    return (struct tally){.report = {.most = {finished[0], finished[1]},
                                     .least = {finished[0], finished[1]},
                                     .known_ns = known_ns}};
}

static void add_volume(struct traffic_watch *watch, struct tally *tally,
                       const struct volume *volume, bool running, bool has_resends)
{
    tally->report.running |= running;
    tally->has_resends |= has_resends;
    for (int way = 0; way < 2; way++) {
        tally->report.most[way] += (running ? volume->most : volume->posted)[way];
        tally->report.least[way] += volume->least[way];
        tally->resend[way] = fmax(tally->resend[way], volume->resend[way]);
        if (!running)
            watch->account.finished[way] += volume->posted[way];
    }
}

static void publish_tally(struct traffic_watch *watch, struct tally *tally)
{
    if (tally->has_resends)
        allow_for_resends(watch, tally->resend, &tally->report);
    publish(watch, &tally->report);
}

static void report_volume(struct traffic_watch *watch, const struct volume *volume, bool running,
                          int64_t known_ns)
{
    struct tally tally = begin_tally(watch, known_ns);
    add_volume(watch, &tally, volume, running, true);
    publish_tally(watch, &tally);
}

/* Of the run in hand, which is `engine`'s, and of the load. `ended` is the engine of one that posts
 * no more, or NULL. */
static void report_progress(struct traffic_watch *watch, const struct engine *engine,
                            const struct engine *ended)
{
    const struct traffic_account *account = &watch->account;
    const struct engine *engines[] = {account->size ? engine : NULL, account->load};
    struct tally tally = begin_tally(watch, INT64_MAX);
    for (size_t i = 0; i < ARRAY_LENGTH(engines); i++) {
        if (!engines[i])
            continue;
        const struct plan *plan = engine_plan(engines[i]);
        struct progress progress = engine_progress(engines[i]);
        struct volume volume =
            volume_of_run(plan, watch->nic, i ? plan->largest_size : account->size, &progress);
        tally.report.known_ns = number_min(tally.report.known_ns, progress.polled_ns);
        add_volume(watch, &tally, &volume, engines[i] != ended,
                   volume_has_resends(plan, watch->nic));
    }
    publish_tally(watch, &tally);
}

void traffic_watch_end_run(struct traffic_watch *watch, const struct engine *engine)
{
    if (watch->usage && watch->account.size)
        report_progress(watch, engine, engine);
    watch->account.size = 0;
}

void traffic_watch_end_load(struct traffic_watch *watch)
{
    if (watch->usage && watch->account.load)
        report_progress(watch, NULL, watch->account.load);
    watch->account.load = NULL;
}

int64_t traffic_watch_period_ns(const struct traffic_watch *watch)
{
    return watch->terms.yields ? WATCH_READ_NS : SLOW_READ_NS;
}

static bool may_go_on(struct traffic_watch *watch, struct fault *fault)
{
    if (clock_now_ns() - watch->holders_ns >= HOLDERS_NS)
        traffic_watch_look_for_processes(watch);
    if (watch->unseen[0] && watch->terms.yields)
        return fault_set(fault, FAULT_PORT_IN_USE, "the test stood down on %s port %d: %s",
                         watch->nic->local.device, watch->nic->local.port, watch->unseen);
    traffic_watch_read(watch);
    pthread_mutex_lock(&watch->usage->lock);
    uint64_t sightings = watch->usage->foreign.sightings;
    pthread_mutex_unlock(&watch->usage->lock);
    return sightings == watch->marked_sightings || !watch->terms.yields ||
           fault_set(fault, FAULT_PORT_IN_USE,
                     "other traffic appeared on %s port %d, so the test stood down%s",
                     watch->nic->local.device, watch->nic->local.port,
                     watch->resends.counted ? ""
                                            : "; or it was the test's own retransmissions, which "
                                              "this driver does not count");
}

bool traffic_watch_update(struct traffic_watch *watch, const struct engine *engine,
                          struct fault *fault)
{
    if (!watch->account.size && !watch->account.load)
        return true;
    report_progress(watch, engine, NULL);
    traffic_watch_apply_their_report(watch, false);
    return may_go_on(watch, fault);
}

bool traffic_watch_update_volume(struct traffic_watch *watch, const struct volume *volume,
                                 int64_t polled_ns, struct fault *fault)
{
    report_volume(watch, volume, true, polled_ns);
    return may_go_on(watch, fault);
}

void traffic_watch_end_volume(struct traffic_watch *watch, const struct volume *volume)
{
    if (watch->account.size)
        report_volume(watch, volume, false, 0);
    watch->account.size = 0;
}
