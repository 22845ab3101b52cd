#include "test/traffic_watch.h"

#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "base/units.h"
#include "host/nldev.h"
#include "host/port_rates.h"
#include "rdma/sysfs.h"

/* A test that stays whatever it sees only needs the total. */
#define SLOW_READ_NS (50 * NS_PER_MS)
/* An idle port shows in a glance; one with any real traffic gets a longer look. */
#define LONG_LOOK_NS (400 * NS_PER_MS)
#define RATE_LOOK_NS (100 * NS_PER_MS)
#define HOLDERS_NS (100 * NS_PER_MS)
#define IDLE_BYTES 2048
#define TURN_POLL_NS (30 * NS_PER_MS)
/* In the moment that a ping takes, a few stray packets would look like a rate. */
#define STRAY_BYTES 16384
/* What a loss makes a queue pair send again has gone by then. */
#define RESEND_NS NS_PER_S
/* A software device's packets may wait in the kernel's queues after their test has ended. */
#define LINGER_NS NS_PER_S
/* For traffic that nothing bounds. No port is faster. */
#define FASTEST_BYTES_PER_S 4e11
/* An allowance hides as much of others' traffic until the counter next moves. Where that takes
 * long, it is kept small: a bond carries a few times its rate, and a probe some megabytes. */
#define MOST_LINK_RATES 4
#define MOST_PROBE_BYTES 8e6

static const double nothing[2] = {0, 0};

static bool is_light(const struct traffic_watch *watch)
{
    return watch->terms.ping_bytes > 0;
}

static void bound(struct traffic_watch *watch, struct own_source *source, const double most[2],
                  int64_t known_ns, const double least[2])
{
    pthread_mutex_lock(&watch->usage->lock);
    foreign_bound_source(&watch->usage->foreign, source, most, known_ns, least, clock_now_ns());
    pthread_mutex_unlock(&watch->usage->lock);
}

/* Allows for anything up to `cap` that the source may have done since `since_ns`, and for nothing
 * after now. */
static void write_off(struct traffic_watch *watch, struct own_source *source, int64_t since_ns,
                      double cap)
{
    double link_bytes_per_s = (double)watch->nic->local.link_bits_per_s / 8;
    double span_s = clock_seconds(clock_now_ns() - since_ns);
    double bytes = FASTEST_BYTES_PER_S * span_s;
    if (watch->bytes.refresh_ns && link_bytes_per_s > 0)
        bytes = fmin(MOST_LINK_RATES * link_bytes_per_s * span_s, cap);
    double most[] = {source->most[0] + bytes, source->most[1] + bytes};
    bound(watch, source, most, OWN_FOR_GOOD, most);
}

/* ---- Reading the port ---- */

static void add_reading(struct traffic_watch *watch, const struct traffic *traffic,
                        int64_t begun_ns)
{
    int64_t ended_ns = clock_now_ns();
    pthread_mutex_lock(&watch->usage->lock);
    foreign_add_reading(&watch->usage->foreign, traffic, begun_ns, ended_ns);
    pthread_mutex_unlock(&watch->usage->lock);
}

/* The tests that share a port also share its readings. */
static void read_traffic(struct traffic_watch *watch)
{
    int64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&watch->usage->lock);
    bool due = now_ns - foreign_read_ns(&watch->usage->foreign) >= watch->bytes.read_ns;
    pthread_mutex_unlock(&watch->usage->lock);
    if (!due)
        return;
    struct traffic traffic = port_traffic_read(&watch->bytes);
    add_reading(watch, &traffic, now_ns);
}

/* Whatever is sent shows in a reading within this time. */
static int64_t showing_ns(const struct traffic_watch *watch)
{
    return watch->bytes.refresh_ns * 11 / 10 + 2 * watch->bytes.read_ns;
}

/* A NIC's interface counts none of its RDMA. */
static bool shows_rdma(const struct traffic_watch *watch, const struct traffic *traffic)
{
    return traffic->known[TRAFFIC_OF_PORT] ||
           (watch->software && traffic->known[TRAFFIC_OF_NETDEV]);
}

static void note_holders(struct traffic_watch *watch, struct holders holders)
{
    if (holders.first[0])
        text_format(watch->unseen, sizeof watch->unseen,
                    "no counter here shows its traffic, and it is also open to %s", holders.first);
    else if (!holders.listed)
        text_copy(watch->unseen, sizeof watch->unseen,
                  "no counter here shows its traffic, and the kernel does not list its users");
}

static void look_for_processes(struct traffic_watch *watch)
{
    watch->holders_ns = clock_now_ns();
    if (watch->blind && !watch->unseen[0])
        note_holders(watch, nldev_find_processes(watch->nic->context->device));
}

/* ---- Opening and closing ---- */

static bool await_turn(struct port_usage *usage, const struct open_port *nic,
                       const struct traffic_terms *terms, const struct interrupt *interrupt,
                       struct fault *fault)
{
    int64_t deadline_ns = clock_now_ns() + terms->patience_ns;
    for (;;) {
        pthread_mutex_lock(&usage->lock);
        int64_t now_ns = clock_now_ns();
        bool admitted = port_usage_admit_ping(usage, terms->ping_bytes, now_ns);
        pthread_mutex_unlock(&usage->lock);
        if (admitted)
            return true;
        if (now_ns >= deadline_ns)
            return fault_set(fault, FAULT_QUEUE_TIMEOUT,
                             "a test is measuring %s port %d, and for %.1f s other pings used up "
                             "what pings may send beside it",
                             nic->local.device, usage->port, clock_seconds(terms->patience_ns));
        if (interrupt_wait(interrupt, -1, 0, now_ns + TURN_POLL_NS, fault) == WAIT_INTERRUPTED)
            return false;
    }
}

bool traffic_watch_open(struct traffic_watch *watch, const struct open_port *nic,
                        const struct traffic_terms *terms, const struct interrupt *interrupt,
                        struct fault *fault)
{
    struct port_usage *usage =
        port_usages_get(watch->usages, nic->context->device, nic->local.port);
    if (!usage)
        return fault_call(fault, "calloc", ENOMEM);
    char path[IBV_SYSFS_PATH_MAX];
    device_name_path(nic->context->device, path);
    watch->software = port_rates_is_software(path, nic->local.pci);
    if (terms->ping_bytes > 0 && terms->patience_ns > 0 &&
        !await_turn(usage, nic, terms, interrupt, fault))
        return false;
    watch->usage = usage;
    watch->nic = nic;
    watch->terms = *terms;
    watch->account = (struct traffic_account){0};
    pthread_mutex_lock(&usage->lock);
    port_usage_note_link(usage, (double)nic->local.link_bits_per_s, watch->software);
    foreign_add_source(&usage->foreign, &watch->near);
    foreign_add_source(&usage->foreign, &watch->far);
    usage->arrivals++;
    usage->users++;
    pthread_mutex_unlock(&usage->lock);
    traffic_reports_clear(&watch->reports);
    return true;
}

static void apply_their_report(struct traffic_watch *watch, bool last)
{
    struct traffic_report theirs = traffic_reports_theirs(&watch->reports);
    if (watch->account.has_run && !is_light(watch) && !watch->terms.counts_arrivals)
        bound(watch, &watch->far, (double[]){theirs.most[1], theirs.most[0]},
              last && !theirs.running ? OWN_FOR_GOOD : theirs.known_ns,
              (double[]){theirs.least[1], theirs.least[0]});
}

void traffic_watch_close(struct traffic_watch *watch, bool halting)
{
    struct port_usage *usage = watch->usage;
    if (!usage)
        return;
    traffic_watch_end_probe(watch);
    apply_their_report(watch, halting);
    int64_t linger_ns = watch->software && !is_light(watch) ? LINGER_NS : 0;
    struct own_source *sources[] = {&watch->near, &watch->far};
    for (size_t i = 0; i < 2; i++)
        if (sources[i]->known_ns != OWN_FOR_GOOD)
            write_off(watch, sources[i], number_max(sources[i]->known_ns, watch->marked_ns),
                      INFINITY);
    pthread_mutex_lock(&usage->lock);
    for (size_t i = 0; i < 2; i++)
        foreign_remove_source(&usage->foreign, sources[i], linger_ns, clock_now_ns());
    usage->users--;
    usage->runners -= watch->account.has_run && !is_light(watch);
    pthread_mutex_unlock(&usage->lock);
    resends_close(&watch->resends);
    port_traffic_close(&watch->bytes);
    watch->usage = NULL;
    traffic_reports_clear(&watch->reports);
}

static void mark_foreign(struct traffic_watch *watch)
{
    watch->marked_ns = clock_now_ns();
    pthread_mutex_lock(&watch->usage->lock);
    watch->marked_totals = foreign_totals(&watch->usage->foreign);
    watch->marked_sightings = watch->usage->foreign.sightings;
    pthread_mutex_unlock(&watch->usage->lock);
}

/* The kernel's connections are listed with all queue pairs, so only before the test makes its own.
 * A ping takes too little time to look twice, and looks when it ends. */
static void mark_holders(struct traffic_watch *watch)
{
    const struct open_port *nic = watch->nic;
    watch->blind = !shows_rdma(watch, &watch->marked_traffic);
    watch->unseen[0] = '\0';
    if (!watch->blind || is_light(watch))
        return;
    look_for_processes(watch);
    if (!watch->unseen[0])
        note_holders(watch, nldev_find_kernel_connections(nic->context->device, nic->local.port));
}

void traffic_watch_mark(struct traffic_watch *watch, const struct counter_window *counting)
{
    struct port_usage *usage = watch->usage;
    const struct counters *counters = &counting->opening.counters;
    port_traffic_close(&watch->bytes);
    port_traffic_open(&watch->bytes, &counting->port, counters);
    resends_close(&watch->resends);
    if (!is_light(watch))
        resends_open(&watch->resends, &counting->port, counters);
    watch->marked_traffic = port_traffic_in(&watch->bytes, counters);
    add_reading(watch, &watch->marked_traffic, counting->opening.begun_ns);
    mark_holders(watch);
    mark_foreign(watch);
    pthread_mutex_lock(&usage->lock);
    watch->marked_arrivals = usage->arrivals - (usage->users - 1);
    watch->marked_runs = usage->runs - usage->runners;
    pthread_mutex_unlock(&usage->lock);
    /* Only now, or what others sent earlier would be set against it. */
    double bytes = watch->terms.ping_bytes_at_most;
    bound(watch, &watch->near, (double[]){bytes, bytes}, OWN_FOR_GOOD, nothing);
}

/* ---- Before the test ---- */

struct glance {
    int64_t now_ns;
    struct foreign_totals totals;
    uint64_t sightings;
    int64_t seen_ns;
    double seen_bits_per_s;
};

static struct glance glance(struct traffic_watch *watch)
{
    const struct foreign_traffic *foreign = &watch->usage->foreign;
    read_traffic(watch);
    pthread_mutex_lock(&watch->usage->lock);
    struct glance seen = {clock_now_ns(), foreign_totals(foreign), foreign->sightings,
                          foreign->seen_ns, foreign->seen_bits_per_s};
    pthread_mutex_unlock(&watch->usage->lock);
    return seen;
}

static bool glance_again(struct traffic_watch *watch, struct glance *last,
                         const struct interrupt *interrupt, struct fault *fault)
{
    if (interrupt_wait(interrupt, -1, 0, last->now_ns + WATCH_READ_NS, fault) == WAIT_INTERRUPTED)
        return false;
    *last = glance(watch);
    return true;
}

static double measure_rate(struct traffic_watch *watch, struct glance first, int64_t span_ns,
                           const struct interrupt *interrupt, struct fault *fault)
{
    struct glance last = first;
    while (last.now_ns < first.now_ns + span_ns)
        if (!glance_again(watch, &last, interrupt, fault))
            return -1;
    /* A counter that moves in a few large steps is timed from one to the next. */
    if (last.sightings == first.sightings || showing_ns(watch) > RATE_LOOK_NS)
        return last.seen_bits_per_s;
    return 8 * foreign_bytes_between(&first.totals, &last.totals) /
           clock_seconds(last.now_ns - first.now_ns);
}

bool traffic_watch_knows_idle(struct traffic_watch *watch)
{
    const struct foreign_traffic *foreign = &watch->usage->foreign;
    pthread_mutex_lock(&watch->usage->lock);
    bool idle = (!foreign->sightings || watch->marked_ns - foreign->seen_ns >= FOREIGN_PAUSE_NS) &&
                foreign_was_negligible(foreign, watch->bytes.read_ns);
    pthread_mutex_unlock(&watch->usage->lock);
    return idle && !watch->unseen[0];
}

double traffic_watch_look(struct traffic_watch *watch, bool was_busy, int64_t patience_ns,
                          const struct interrupt *interrupt, struct fault *fault)
{
    const struct glance first = glance(watch);
    struct glance last = first;
    int64_t span_ns = was_busy ? LONG_LOOK_NS : RATE_LOOK_NS;
    int64_t end_ns = 0;
    if (patience_ns >= showing_ns(watch)) /* else the rate is known only roughly, and errs low */
        span_ns = number_max(span_ns, showing_ns(watch));
    if (first.sightings)
        end_ns = number_min(first.seen_ns + FOREIGN_PAUSE_NS,
                            first.now_ns + number_max(patience_ns, showing_ns(watch)));
    if (watch->unseen[0] && was_busy) /* whoever waits for the port asks again at once */
        end_ns = first.now_ns + LONG_LOOK_NS;
    do {
        if (!glance_again(watch, &last, interrupt, fault))
            return -1;
        if (last.sightings != first.sightings)
            return measure_rate(watch, last, span_ns, interrupt, fault);
        if (foreign_bytes_between(&first.totals, &last.totals) > IDLE_BYTES)
            end_ns = number_max(end_ns, first.now_ns + LONG_LOOK_NS);
    } while (last.now_ns < number_max(end_ns, first.now_ns + watch->bytes.read_ns));
    return watch->unseen[0] ? -1 : 0;
}

void traffic_watch_begin_probe(struct traffic_watch *watch)
{
    if (is_light(watch) || watch->account.probing_ns)
        return;
    double bytes = watch->terms.probe_bytes_at_most;
    watch->account.probing_ns = clock_now_ns();
    bound(watch, &watch->near, (double[]){bytes, bytes},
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
        write_off(watch, &watch->near, account->probing_ns, MOST_PROBE_BYTES);
    memcpy(account->probed, watch->near.most, sizeof account->probed);
    account->probing_ns = 0;
}

/* ---- During it ---- */

static void publish(struct traffic_watch *watch, const struct traffic_report *report)
{
    const double *probed = watch->account.probed;
    bound(watch, &watch->near, (double[]){probed[0] + report->most[0], probed[1] + report->most[1]},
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
    if (is_light(watch))
        return;
    if (!account->has_run) {
        read_traffic(watch);
        mark_foreign(watch);
        if (!watch->terms.counts_arrivals)
            bound(watch, &watch->far, nothing, watch->marked_ns, nothing);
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
        look_for_processes(watch);
    if (watch->unseen[0] && watch->terms.yields)
        return fault_set(fault, FAULT_PORT_IN_USE, "the test stood down on %s port %d: %s",
                         watch->nic->local.device, watch->nic->local.port, watch->unseen);
    return glance(watch).sightings == watch->marked_sightings || !watch->terms.yields ||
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
    apply_their_report(watch, false);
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

void traffic_watch_await_counters(struct traffic_watch *watch, const struct interrupt *interrupt)
{
    if (!watch->usage || !watch->bytes.refresh_ns || !watch->account.has_run)
        return;
    struct fault cancelled = {0};
    int64_t end_ns = clock_now_ns() + showing_ns(watch);
    const struct traffic first = port_traffic_read(&watch->bytes);
    struct traffic last = first;
    while (memcmp(first.bytes[TRAFFIC_OF_PORT], last.bytes[TRAFFIC_OF_PORT],
                  sizeof first.bytes[TRAFFIC_OF_PORT]) == 0 &&
           clock_now_ns() < end_ns &&
           interrupt_wait(interrupt, -1, 0, clock_now_ns() + watch->bytes.read_ns, &cancelled) !=
               WAIT_INTERRUPTED)
        last = port_traffic_read(&watch->bytes);
}

/* A ping is over before counters that lag have moved, so it goes by what they showed last. Call it
 * with the port's lock. */
static void note_unseen_by_ping(struct traffic_watch *watch)
{
    const struct port_usage *usage = watch->usage;
    if ((watch->blind || watch->bytes.refresh_ns) && usage->runs != watch->marked_runs)
        text_copy(watch->unseen, sizeof watch->unseen, "another test of this daemon was measuring");
    else if (watch->bytes.refresh_ns && usage->foreign.sightings &&
             watch->marked_ns - usage->foreign.seen_ns < FOREIGN_PAUSE_NS)
        text_copy(watch->unseen, sizeof watch->unseen,
                  "others have used it lately, and its counters move too seldom for a ping");
}

void traffic_watch_finish(struct traffic_watch *watch, const struct counter_window *counting,
                          struct side_readings *readings)
{
    struct port_usage *usage = watch->usage;
    struct traffic traffic = port_traffic_in(&watch->bytes, &counting->closing.counters);
    add_reading(watch, &traffic, counting->closing.begun_ns);
    look_for_processes(watch);
    traffic_watch_end_probe(watch);
    apply_their_report(watch, true);

    pthread_mutex_lock(&usage->lock);
    struct foreign_totals totals = foreign_totals(&usage->foreign);
    double bytes = foreign_bytes_between(&watch->marked_totals, &totals);
    /* A ping's packets queue behind a test of this daemon as behind anybody's. */
    if (is_light(watch) && usage->runs != watch->marked_runs)
        bytes = port_traffic_between(&watch->marked_traffic, &traffic) -
                watch->terms.ping_bytes_at_most;
    int64_t span_ns = clock_now_ns() - watch->marked_ns + watch->bytes.refresh_ns;
    double rate = 8 * bytes / clock_seconds(number_max(span_ns, 1));
    bool seen = bytes > STRAY_BYTES && (rate > usage->foreign.negligible_bits_per_s ||
                                        usage->foreign.sightings != watch->marked_sightings);
    readings->other_tests = (int64_t)(usage->arrivals - watch->marked_arrivals);
    readings->other_runs = (int64_t)(usage->runs - watch->marked_runs) - watch->account.has_run;
    if (!seen && is_light(watch))
        note_unseen_by_ping(watch);
    pthread_mutex_unlock(&usage->lock);
    if (!seen)
        rate = !watch->unseen[0] && (watch->blind || shows_rdma(watch, &traffic)) ? 0 : NAN;
    readings->load.bits_per_s = rate;
    text_copy(readings->load.unseen, sizeof readings->load.unseen, watch->unseen);
}

void traffic_watch_refuse(const struct port_load *load, const struct path_end *end,
                          struct fault *fault)
{
    if (load->bits_per_s <= 0 && load->unseen[0]) {
        fault_set(fault, FAULT_PORT_IN_USE, "%s port %d may be in use: %s", end->device, end->port,
                  load->unseen);
        fault_hint(fault, "If the port is idle, set if_in_use to run. In a container, the daemon "
                          "needs the host's network namespace to see all of a port's counters.");
        return;
    }
    char rate[UNITS_TEXT_BYTES];
    char share[40] = "";
    if (end->link_bits_per_s > 0)
        text_format(share, sizeof share, ", %.1f%% of its rate",
                    100 * load->bits_per_s / (double)end->link_bits_per_s);
    fault_set(fault, FAULT_PORT_IN_USE, "%s port %d carries %s of other traffic%s", end->device,
              end->port, units_format(load->bits_per_s, UNIT_BITS_PER_S, rate), share);
}
