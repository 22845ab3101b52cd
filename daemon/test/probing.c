#include "test/probing.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "test/label_probing.h"
#include "test/volume.h"

#define PATIENCE_NS (3 * NS_PER_S)
#define ROCE_HEADER_BYTES 104

/* For the timeouts, where nothing measured the rate: over TCP or iWARP, and for small round trips.
 * A window grows from there. */
#define ASSUMED_BYTES_PER_S 1.25e6

bool probing_is_possible(const struct driver *driver)
{
    enum fabric fabric = driver->path.ends[ROLE_LOCAL].fabric;
    return !transport_of(driver->request.transport)->sockets && fabric != FABRIC_IWARP &&
           fabric != FABRIC_EFA;
}

void probing_attach(struct driver *driver, driver_step *next)
{
    const struct request *request = &driver->request;
    const struct probed_labels *labels = &driver->probed_labels;
    driver->probed_labels = label_probing_choose(driver);
    struct operation attach = {
        .op = OP_ATTACH,
        .attach = {
            .ends = {driver->path.ends[ROLE_LOCAL], driver->path.ends[ROLE_REMOTE]},
            .mtu = (int)request->mtu,
            .pkey = (int)request->pkey,
            .pkey_indexes = {(int)request_pkey_index(request, ROLE_LOCAL),
                             (int)request_pkey_index(request, ROLE_REMOTE)},
            .service_level = (int)request->service_level,
            .traffic_class = (int)request->traffic_class,
            .label_count = probing_is_possible(driver) ? labels->count : 0,
            .terms = {volume_of_light_ping(request, labels->count),
                      volume_of_light_ping_at_most(request, labels->count),
                      volume_of_probe_at_most(request, labels->count),
                      .yields = volume_yields(request)},
        }};
    memcpy(attach.attach.labels, labels->items, sizeof labels->items);
    /* Each side may make a ping wait for its turn. A diagnosis does not wait. */
    attach.attach.terms.patience_ns = driver->winding_up ? 0 : clock_ns(request->timeout_s / 3);
    driver->stage = FAULT_STAGE_PROBE;
    driver_forget(driver->attached);
    driver_ask_both(driver, &attach, next);
}

void probing_take_attached(struct driver *driver)
{
    driver_keep(driver, driver->attached);
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        driver->path.ends[role].gid_index = driver->attached[role]->attached.gid_index;
}

static const char *describe_end(const struct driver *driver, enum role role, char *out, size_t size)
{
    const struct path_end *end = &driver->path.ends[role];
    text_format(out, size, "%s %s", result_host(&driver->result, role), end->device);
    if (end->fabric == FABRIC_INFINIBAND)
        text_append(out, size, " (LID %d)", end->lid);
    else
        text_append(out, size, " (%s)", end->ip);
    return out;
}

static void judge(struct driver *driver)
{
    int64_t largest[2];
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        largest[role] = driver->outcomes[role]->probed.largest_packet;
    enum role worse = largest[ROLE_REMOTE] < largest[ROLE_LOCAL] ? ROLE_REMOTE : ROLE_LOCAL;
    if (largest[worse] >= driver->request.mtu)
        return;
    char from[192];
    char to[192];
    describe_end(driver, worse, from, sizeof from);
    describe_end(driver, !worse, to, sizeof to);
    struct fault *fault = &driver->fault;
    if (largest[worse] < 256) {
        fault_set(fault, FAULT_RDMA_PATH_BLOCKED,
                  "the daemons talk, but no RDMA packet %sgets from %s to %s and back",
                  largest[worse] ? "of 256 bytes " : "", from, to);
        return;
    }
    fault_set(fault, FAULT_PATH_MTU,
              "packets of %lld bytes get from %s to %s, but those of %lld do not: the largest MTU "
              "that works is %lld",
              (long long)largest[worse], from, to, 2 * (long long)largest[worse],
              (long long)largest[worse]);
    bool ethernet = driver->path.ends[ROLE_LOCAL].fabric != FABRIC_INFINIBAND;
    fault_hint(fault,
               "Raise the MTU of every switch and router on the path to at least %lld, or "
               "test with \"mtu\": %lld.",
               (long long)driver->request.mtu + (ethernet ? ROCE_HEADER_BYTES : 0),
               (long long)largest[worse]);
}

static void on_probed(struct driver *driver)
{
    struct tuning *tuning = &driver->tuning;
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        const struct path_probe_result *probed = &driver->outcomes[role]->probed;
        tuning->round_trip_ns =
            number_clamp(probed->round_trip_ns, tuning->round_trip_ns, PATIENCE_NS);
        if (probed->bytes_per_s >= 1)
            tuning->bytes_per_s[role == ROLE_LOCAL ? DIRECTION_FORWARD : DIRECTION_REVERSE] =
                probed->bytes_per_s;
    }
    if (label_probing_judge(driver))
        judge(driver);
    label_probing_conclude(driver);
}

static void on_joined(struct driver *driver)
{
    const struct request *request = &driver->request;
    /* A short timeout_s must leave time for the diagnosis. */
    struct operation probe = {
        .op = OP_PROBE,
        .probe = {.rate = !driver->winding_up && volume_probes_rate(request),
                  .patience_ns = number_min(PATIENCE_NS, clock_ns(request->timeout_s / 2))}};
    driver_ask_both(driver, &probe, on_probed);
}

void probing_run(struct driver *driver, driver_step *next)
{
    driver->stage = FAULT_STAGE_PROBE;
    driver->after_probe = next;
    driver->tuning = (struct tuning){.bytes_per_s = {ASSUMED_BYTES_PER_S, ASSUMED_BYTES_PER_S}};
    if (probing_is_possible(driver))
        driver_swap(driver, (struct operation){.op = OP_JOIN}, driver->attached, on_joined);
    else
        next(driver);
}
