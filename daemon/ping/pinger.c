#include "ping/pinger.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/number.h"
#include "base/offload.h"
#include "base/timer.h"
#include "host/known_ports.h"
#include "path/path.h"
#include "ping/endpoint.h"

/* Some drivers announce no removal, and wait until the device is closed. */
#define CHECK_NS NS_PER_S
#define REOPEN_NS (10 * NS_PER_S) /* after a failure */
#define MOST_PORTS 128
/* A port that has passed no ping gives up after this many, since each waits for its answer. */
#define MOST_MISSES 3

struct ping_port {
    LIST_ENTRY(ping_port) link;
    struct pinger *pinger;
    char device[PORT_NAME_BYTES];
    int number;
    struct offload *thread;
    unsigned runs;
    unsigned overdue; /* of those; its device may hang */
    bool checking;
    int64_t used_ns;
    unsigned keepers; /* two for a moment, when its name moves to another NIC */
    struct kept_port kept;

    /* Its thread's. */
    struct counter_watch counters;
    struct fault fault; /* of the last opening */
    int64_t reopen_ns;
    struct ping_endpoint *endpoint;
    struct path_end end;
    const struct config *config; /* with which it was opened */
};

struct pinger {
    struct event_base *base;
    struct mailbox *mailbox;
    const struct config *config;
    struct port_usages *usages;
    struct known_ports *known;
    LIST_HEAD(, ping_port) ports;
    size_t port_count;
    struct timer check;
    atomic_bool ending;
    void (*passed)(const struct test_summary *summary, void *arg);
    void *passed_arg;
};

enum run_purpose {
    RUN_PINGS,
    RUN_CHECK, /* closes an endpoint that is not sound */
    RUN_KEEP,  /* the same, and reads the counters and renews the mesh's routes */
    RUN_CLOSE,
};

struct ping_run {
    struct job job;
    struct ping_port *port;
    const struct config *config;
    enum run_purpose purpose;
    bool opens; /* an endpoint, if there is none */
    bool reopens;
    struct port_pings pings;
    struct ping_terms terms;
    int64_t deadline_ns;
    struct timer timer;
    ping_done_fn *done;
    void *arg;
    atomic_bool dropped;
    bool overdue;

    /* What the port's thread found. */
    struct ping_outcome outcome;
    char rail[PORT_NAME_BYTES];
    bool is_open;
    int64_t answered_ns;
    struct counter_rises rises;
    char trouble[sizeof(((struct kept_port *)0)->trouble)];
};

/* On a port's thread. */

static void close_endpoint(struct ping_port *port)
{
    ping_endpoint_close(port->endpoint);
    config_unref(port->config);
    port->endpoint = NULL;
    port->config = NULL;
}

static struct ping_endpoint_setup describe_endpoint(struct ping_port *port,
                                                    const struct config *config)
{
    struct request ping;
    struct ping_endpoint_setup setup = {.end = &port->end, .usages = port->pinger->usages};
    if (config_has_mesh(config) && request_default_ping(config, &ping)) {
        setup.mesh = port->kept.probes;
        setup.mesh_terms = (struct ping_terms){(int)ping.traffic_class, (int)ping.service_level};
        setup.mesh_probes_per_s = config->mesh.probes_per_s;
    }
    return setup;
}

/* It takes the address that a test would use towards a port like itself. iWARP has no datagrams,
 * and most EFA devices cannot wake a thread. */
static void open_endpoint(struct ping_port *port, const struct config *config)
{
    struct port_list own = {0};
    struct request request;
    struct problem problem;
    struct path paths[PATH_MAX_CANDIDATES];
    struct fault fault = {0};
    struct ping_endpoint_setup setup = describe_endpoint(port, config);
    json_t *side = json_pack("{ss si}", "device", port->device, "port", port->number);
    json_t *body = json_pack("{ss ss sO so}", "peer", "localhost", "kind", "ping", "local", side,
                             "remote", side);
    if (request_parse(body, NULL, &request, &problem) && port_list_read(config, 0, &own) &&
        path_rank((const struct port_list *[]){&own, &own}, (const struct peer_routes *[2]){0},
                  &request, paths, &fault) > 0 &&
        paths->ends->fabric != FABRIC_IWARP && paths->ends->fabric != FABRIC_EFA) {
        port->end = paths->ends[ROLE_LOCAL];
        setup.partition = paths->partition;
        for (const struct port *same = own.ports; same < own.ports + own.port_count; same++)
            if (same->number == port->number && strcmp(same->device, port->device) == 0)
                setup.port = same;
    }
    if (setup.port)
        port->endpoint = ping_endpoint_open(&setup, &fault);
    port->fault = fault;
    port->reopen_ns = port->endpoint ? 0 : clock_now_ns() + REOPEN_NS;
    if (port->endpoint)
        port->config = config_ref(config);
    else if (fault.code != FAULT_NONE)
        log_debug("%s port %d has no ping endpoint: %s", port->device, port->number, fault.detail);
    json_decref(body);
    port_list_clear(&own);
}

static bool goes_on(const struct ping_run *run)
{
    return !run->dropped && !run->port->pinger->ending && clock_now_ns() < run->deadline_ns;
}

/* A port that counts damaged packets is left to whole tests, which tell with which partners. */
static void send_pings(struct ping_run *run, struct ping_endpoint *endpoint)
{
    uint64_t damage = ping_endpoint_damage(endpoint);
    size_t passed = 0;
    size_t count = 0;
    for (; count < run->pings.target_count && (passed || count < MOST_MISSES) && goes_on(run);
         count++) {
        run->outcome.figures[count] =
            ping_endpoint_ping(endpoint, &run->pings.targets[count], &run->terms, run->deadline_ns);
        passed += run->outcome.figures[count].p50_ns > 0;
    }
    if (ping_endpoint_damage(endpoint) == damage)
        run->outcome.figure_count = count;
    else
        run->outcome.address = (struct ping_address){0};
}

static void keep_up(struct ping_run *run)
{
    struct ping_port *port = run->port;
    if (run->reopens)
        close_endpoint(port);
    if (!run->opens || run->reopens)
        port->reopen_ns = 0;
    if (run->opens && !port->endpoint && clock_now_ns() >= port->reopen_ns)
        open_endpoint(port, run->config);
    counter_watch_read(&port->counters, port->device, port->number, port->end.netdev);
    run->rises = port->counters.rises;
    if (port->endpoint)
        mesh_probes_renew_routes(port->kept.probes);
    else
        text_copy(run->trouble, sizeof run->trouble, port->fault.detail);
}

static void work(struct job *job)
{
    static const union ibv_gid any;
    struct ping_run *run = CONTAINER_OF(job, struct ping_run, job);
    struct ping_port *port = run->port;
    const union ibv_gid *gid = &run->pings.gid;
    if (port->endpoint) {
        run->answered_ns = ping_endpoint_answered_ns(port->endpoint);
        if (run->purpose == RUN_CLOSE || port->config != run->config ||
            !ping_endpoint_is_sound(port->endpoint))
            close_endpoint(port);
    }
    if (!port->endpoint && run->purpose == RUN_PINGS && goes_on(run))
        open_endpoint(port, run->config);
    if (run->purpose == RUN_KEEP && !port->pinger->ending)
        keep_up(run);
    run->is_open = port->endpoint != NULL;
    if (!run->is_open ||
        (memcmp(gid, &any, sizeof any) != 0 && memcmp(gid, &port->end.gid, sizeof any) != 0))
        return;
    run->outcome.address = *ping_endpoint_address(port->endpoint);
    memcpy(run->rail, port->end.rail, sizeof run->rail);
    if (run->pings.target_count > 0)
        send_pings(run, port->endpoint);
    else if (run->purpose == RUN_PINGS)
        ping_endpoint_renew_routes(port->endpoint);
}

/* On the main thread. */

static void free_port(struct ping_port *port)
{
    offload_free(port->thread);
    close_endpoint(port);
    counter_watch_close(&port->counters);
    mesh_probes_free(port->kept.probes);
    LIST_REMOVE(port, link);
    if (--port->pinger->port_count == 0)
        timer_stop(&port->pinger->check);
    free(port);
}

static void announce(const struct ping_run *run)
{
    const struct ping_port *port = run->port;
    const struct pinger *pinger = port->pinger;
    bool reached = run->answered_ns > 0;
    struct test_summary summary;
    summary_init(&summary);
    memcpy(summary.ends[ROLE_LOCAL].rail, run->rail, sizeof run->rail);
    for (size_t i = 0; !run->dropped && i < run->outcome.figure_count; i++) {
        if (!run->outcome.figures[i].p50_ns)
            continue;
        reached = true;
        memcpy(summary.peer, run->pings.targets[i].peer, sizeof summary.peer);
        ping_summarize(&summary, &run->outcome.figures[i]);
        if (pinger->passed)
            pinger->passed(&summary, pinger->passed_arg);
    }
    if (reached)
        known_ports_note_reached(pinger->known, pinger->config, port->device, port->number);
}

static void finish(struct job *job)
{
    struct ping_run *run = CONTAINER_OF(job, struct ping_run, job);
    struct ping_port *port = run->port;
    timer_stop(&run->timer);
    if (!port->pinger->ending)
        announce(run);
    if (run->done && !run->dropped)
        run->done(&run->outcome, run->arg);
    port->used_ns = number_max(port->used_ns, run->answered_ns);
    port->overdue -= run->overdue;
    port->checking &= run->purpose == RUN_PINGS;
    if (run->purpose == RUN_KEEP) {
        port->kept.address = run->outcome.address;
        port->kept.rises = run->rises;
        memcpy(port->kept.trouble, run->trouble, sizeof run->trouble);
    }
    if (--port->runs == 0 && !run->is_open && !port->keepers && !port->pinger->ending)
        free_port(port);
    config_unref(run->config);
    free(run->pings.targets);
    free(run->outcome.figures);
    free(run);
}

static struct ping_run *new_run(struct ping_port *port, enum run_purpose purpose)
{
    struct ping_run *run = malloc(sizeof *run);
    if (run)
        *run = (struct ping_run){.port = port, .purpose = purpose};
    return run;
}

static void submit(struct ping_run *run)
{
    run->config = config_ref(run->port->pinger->config);
    run->port->runs++;
    offload_submit(run->port->thread, &run->job, work, finish);
}

static void check_port(struct ping_port *port)
{
    bool quiet = clock_now_ns() - port->used_ns >= PINGER_QUIET_NS;
    enum run_purpose purpose = quiet ? RUN_CLOSE : RUN_CHECK;
    if (port->keepers ? port->checking : port->runs)
        return;
    struct ping_run *run = new_run(port, port->keepers ? RUN_KEEP : purpose);
    if (!run)
        return;
    run->opens = port->kept.wants_endpoint;
    run->reopens = port->kept.reopens;
    port->kept.reopens = false;
    port->checking = true;
    submit(run);
}

static void check_ports(void *arg)
{
    struct pinger *pinger = arg;
    struct ping_port *port;
    LIST_FOREACH (port, &pinger->ports, link)
        check_port(port);
}

static struct ping_port *find_port(struct pinger *pinger, const char *device, int number)
{
    struct ping_port *port;
    LIST_FOREACH (port, &pinger->ports, link)
        if (port->number == number && strcmp(port->device, device) == 0)
            return port;
    port = pinger->port_count < MOST_PORTS ? malloc(sizeof *port) : NULL;
    struct mesh_probes *probes = port ? mesh_probes_new() : NULL;
    struct offload *thread = probes ? offload_new(pinger->mailbox, "pings") : NULL;
    if (!thread) {
        mesh_probes_free(probes);
        free(port);
        return NULL;
    }
    *port = (struct ping_port){
        .pinger = pinger, .number = number, .thread = thread, .kept = {port, probes}};
    text_copy(port->device, sizeof port->device, device);
    LIST_INSERT_HEAD(&pinger->ports, port, link);
    if (pinger->port_count++ == 0)
        timer_start(&pinger->check, CHECK_NS);
    return port;
}

static void on_overdue(void *arg)
{
    struct ping_run *run = arg;
    run->overdue = true;
    run->port->overdue++;
    if (!atomic_exchange(&run->dropped, true))
        run->done(&(struct ping_outcome){0}, run->arg);
}

struct ping_run *pinger_start(struct pinger *pinger, const struct port_pings *pings,
                              const struct ping_terms *terms, int64_t patience_ns,
                              ping_done_fn *done, void *arg)
{
    struct ping_port *port = pinger->ending ? NULL : find_port(pinger, pings->device, pings->port);
    struct ping_run *run = port && !port->overdue ? new_run(port, RUN_PINGS) : NULL;
    if (!run)
        return NULL;
    run->pings = *pings;
    run->pings.targets = calloc(pings->target_count + 1, sizeof *pings->targets);
    run->outcome.figures = calloc(pings->target_count + 1, sizeof *run->outcome.figures);
    if (!run->pings.targets || !run->outcome.figures)
        run->pings.target_count = 0;
    for (size_t i = 0; i < run->pings.target_count; i++)
        run->pings.targets[i] = pings->targets[i];
    run->terms = *terms;
    run->done = done;
    run->arg = arg;
    port->used_ns = clock_now_ns();
    /* It stops a little early, so that what has passed by then still counts. */
    run->deadline_ns = port->used_ns + patience_ns * 9 / 10;
    timer_init(&run->timer, pinger->base, on_overdue, run);
    timer_start(&run->timer, patience_ns);
    submit(run);
    return run;
}

void ping_run_cancel(struct ping_run *run)
{
    run->dropped = true;
}

struct kept_port *pinger_keep(struct pinger *pinger, const char *device, int number,
                              bool wants_endpoint)
{
    struct ping_port *port = find_port(pinger, device, number);
    if (!port)
        return NULL;
    port->keepers++;
    port->kept.wants_endpoint = wants_endpoint;
    check_port(port);
    return &port->kept;
}

void pinger_release(struct kept_port *kept)
{
    if (--kept->port->keepers == 0)
        kept->address = (struct ping_address){0};
}

struct pinger *pinger_new(struct event_base *base, const struct config *config,
                          struct port_usages *usages, struct known_ports *known)
{
    struct pinger *pinger = malloc(sizeof *pinger);
    struct mailbox *mailbox = pinger ? mailbox_new(base) : NULL;
    if (!mailbox) {
        free(pinger);
        return NULL;
    }
    *pinger = (struct pinger){base, mailbox, config_ref(config), usages, .known = known};
    timer_init_periodic(&pinger->check, base, check_ports, pinger);
    return pinger;
}

void pinger_set_config(struct pinger *pinger, const struct config *config)
{
    const struct config *old = pinger->config;
    pinger->config = config_ref(config);
    config_unref(old);
    check_ports(pinger);
}

const struct config *pinger_config(const struct pinger *pinger)
{
    return pinger->config;
}

void pinger_observe(struct pinger *pinger,
                    void (*passed)(const struct test_summary *summary, void *arg), void *arg)
{
    pinger->passed = passed;
    pinger->passed_arg = arg;
}

void pinger_free(struct pinger *pinger)
{
    struct ping_port *port;
    if (!pinger)
        return;
    pinger->ending = true;
    LIST_FOREACH (port, &pinger->ports, link) {
        offload_free(port->thread);
        port->thread = NULL;
    }
    mailbox_free(pinger->mailbox);
    for (struct ping_port *next = LIST_FIRST(&pinger->ports); (port = next);) {
        next = LIST_NEXT(port, link);
        free_port(port);
    }
    config_unref(pinger->config);
    free(pinger);
}
