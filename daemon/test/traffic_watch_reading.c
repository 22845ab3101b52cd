/* Reads a port's byte counters into its record, and finds its other users where it has none. */
#include "base/text.h"
#include "host/nldev.h"
#include "test/traffic_watch_internal.h"

void traffic_watch_add_reading(struct traffic_watch *watch, const struct traffic *traffic,
                               int64_t begun_ns)
{
    int64_t ended_ns = clock_now_ns();
    pthread_mutex_lock(&watch->usage->lock);
    foreign_add_reading(&watch->usage->foreign, traffic, begun_ns, ended_ns);
    pthread_mutex_unlock(&watch->usage->lock);
}

void traffic_watch_read(struct traffic_watch *watch)
{
    int64_t now_ns = clock_now_ns();
    pthread_mutex_lock(&watch->usage->lock);
    bool due = now_ns - foreign_read_ns(&watch->usage->foreign) >= watch->bytes.read_ns;
    pthread_mutex_unlock(&watch->usage->lock);
    if (!due)
        return;
    struct traffic traffic = port_traffic_read(&watch->bytes);
    traffic_watch_add_reading(watch, &traffic, now_ns);
}

int64_t traffic_watch_showing_ns(const struct traffic_watch *watch)
{
    return watch->bytes.refresh_ns * 11 / 10 + 2 * watch->bytes.read_ns;
}

bool traffic_watch_shows_rdma(const struct traffic_watch *watch, const struct traffic *traffic)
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

void traffic_watch_look_for_processes(struct traffic_watch *watch)
{
    watch->holders_ns = clock_now_ns();
    if (watch->blind && !watch->unseen[0])
        note_holders(watch, nldev_find_processes(watch->nic->context->device));
}

void traffic_watch_mark_foreign(struct traffic_watch *watch)
{
    watch->marked_ns = clock_now_ns();
    pthread_mutex_lock(&watch->usage->lock);
    watch->marked_totals = foreign_totals(&watch->usage->foreign);
    watch->marked_sightings = watch->usage->foreign.sightings;
    pthread_mutex_unlock(&watch->usage->lock);
}

void traffic_watch_mark_holders(struct traffic_watch *watch)
{
    const struct open_port *nic = watch->nic;
    watch->blind = !traffic_watch_shows_rdma(watch, &watch->marked_traffic);
    watch->unseen[0] = '\0';
    if (!watch->blind || traffic_watch_is_light(watch))
        return;
    traffic_watch_look_for_processes(watch);
    if (!watch->unseen[0])
        note_holders(watch, nldev_find_kernel_connections(nic->context->device, nic->local.port));
}
