#include "test/traffic_watch.h"

#include <math.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "host/port_rates.h"
#include "rdma/sysfs.h"
#include "test/traffic_watch_internal.h"

#define TURN_POLL_NS (30 * NS_PER_MS)
/* In the moment that a ping takes, a few stray packets would look like a rate. */
#define STRAY_BYTES 16384
/* A software device's packets may wait in the kernel's queues after their test has ended. */
#define LINGER_NS NS_PER_S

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

void traffic_watch_close(struct traffic_watch *watch, bool halting)
{
    struct port_usage *usage = watch->usage;
    if (!usage)
        return;
    traffic_watch_end_probe(watch);
    traffic_watch_apply_their_report(watch, halting);
    int64_t linger_ns = watch->software && !traffic_watch_is_light(watch) ? LINGER_NS : 0;
    struct own_source *sources[] = {&watch->near, &watch->far};
    for (size_t i = 0; i < 2; i++)
        if (sources[i]->known_ns != OWN_FOR_GOOD)
            traffic_watch_write_off(watch, sources[i],
                                    number_max(sources[i]->known_ns, watch->marked_ns), INFINITY);
    pthread_mutex_lock(&usage->lock);
    for (size_t i = 0; i < 2; i++)
        foreign_remove_source(&usage->foreign, sources[i], linger_ns, clock_now_ns());
    usage->users--;
    usage->runners -= watch->account.has_run && !traffic_watch_is_light(watch);
    pthread_mutex_unlock(&usage->lock);
    resends_close(&watch->resends);
    port_traffic_close(&watch->bytes);
    watch->usage = NULL;
    traffic_reports_clear(&watch->reports);
}

void traffic_watch_mark(struct traffic_watch *watch, const struct counter_window *counting)
{
    struct port_usage *usage = watch->usage;
    const struct counters *counters = &counting->opening.counters;
    port_traffic_close(&watch->bytes);
    port_traffic_open(&watch->bytes, &counting->port, counters);
    resends_close(&watch->resends);
    if (!traffic_watch_is_light(watch))
        resends_open(&watch->resends, &counting->port, counters);
    watch->marked_traffic = port_traffic_in(&watch->bytes, counters);
    traffic_watch_add_reading(watch, &watch->marked_traffic, counting->opening.begun_ns);
    traffic_watch_mark_holders(watch);
    traffic_watch_mark_foreign(watch);
    pthread_mutex_lock(&usage->lock);
    watch->marked_arrivals = usage->arrivals - (usage->users - 1);
    watch->marked_runs = usage->runs - usage->runners;
    pthread_mutex_unlock(&usage->lock);
    /* Only now, or what others sent earlier would be set against it. */
    double bytes = watch->terms.ping_bytes_at_most;
    traffic_watch_bound(watch, &watch->near, (double[]){bytes, bytes}, OWN_FOR_GOOD,
                        (double[]){0, 0});
}

void traffic_watch_await_counters(struct traffic_watch *watch, const struct interrupt *interrupt)
{
    if (!watch->usage || !watch->bytes.refresh_ns || !watch->account.has_run)
        return;
    struct fault cancelled = {0};
    int64_t end_ns = clock_now_ns() + traffic_watch_showing_ns(watch);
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
    traffic_watch_add_reading(watch, &traffic, counting->closing.begun_ns);
    traffic_watch_look_for_processes(watch);
    traffic_watch_end_probe(watch);
    traffic_watch_apply_their_report(watch, true);

    pthread_mutex_lock(&usage->lock);
    struct foreign_totals totals = foreign_totals(&usage->foreign);
    double bytes = foreign_bytes_between(&watch->marked_totals, &totals);
    /* A ping's packets queue behind a test of this daemon as behind anybody's. */
    if (traffic_watch_is_light(watch) && usage->runs != watch->marked_runs)
        bytes = port_traffic_between(&watch->marked_traffic, &traffic) -
                watch->terms.ping_bytes_at_most;
    int64_t span_ns = clock_now_ns() - watch->marked_ns + watch->bytes.refresh_ns;
    double rate = 8 * bytes / clock_seconds(number_max(span_ns, 1));
    bool seen = bytes > STRAY_BYTES && (rate > usage->foreign.negligible_bits_per_s ||
                                        usage->foreign.sightings != watch->marked_sightings);
    readings->other_tests = (int64_t)(usage->arrivals - watch->marked_arrivals);
    readings->other_runs = (int64_t)(usage->runs - watch->marked_runs) - watch->account.has_run;
    if (!seen && traffic_watch_is_light(watch))
        note_unseen_by_ping(watch);
    pthread_mutex_unlock(&usage->lock);
    if (!seen)
        rate = !watch->unseen[0] && (watch->blind || traffic_watch_shows_rdma(watch, &traffic))
                   ? 0
                   : NAN;
    readings->load.bits_per_s = rate;
    text_copy(readings->load.unseen, sizeof readings->load.unseen, watch->unseen);
}
