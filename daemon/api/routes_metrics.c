/* /metrics: what is there to be read. It starts no traffic. */
#include <config.h>

#include <dirent.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "api/api.h"
#include "base/clock.h"
#include "base/offload.h"
#include "base/text.h"
#include "fleet/membership.h"
#include "host/counters.h"
#include "monitor/scoreboard.h"
#include "ping/pinger.h"
#include "rdma/sysfs.h"
#include "store/store.h"
#include "test/tests.h"

struct scrape {
    struct job job;
    struct exchange *exchange;
    const struct config *config;
    struct known_ports *known;
    struct exposition out; /* the main thread's part comes first */
};

/* Ports. */

/* A sample for a port, with one more label unless `name` is NULL. */
static void port_sample(struct exposition *out, const struct port *port, double value,
                        const char *name, const char *text)
{
    char number[16];
    text_format(number, sizeof number, "%d", port->number);
    exposition_sample(out, value, "device", port->device, "port", number, "rail", port->rail, name,
                      text, NULL);
}

static void put_active(struct exposition *out, const struct port *port)
{
    char index[16];
    text_format(index, sizeof index, "%d", port->rail_index);
    port_sample(out, port, port->state == IBV_PORT_ACTIVE, "rail_index", index);
}

static void put_state(struct exposition *out, const struct port *port)
{
    port_sample(out, port, 1, "state", port_state_name(port->state));
}

static void put_rate(struct exposition *out, const struct port *port)
{
    port_sample(out, port, (port->link_bits_per_s > 0 ? (double)port->link_bits_per_s : NAN) / 8,
                "link_layer", port_fabric_name(port->fabric));
}

static void put_mtu(struct exposition *out, const struct port *port)
{
    port_sample(out, port, port->mtu > 0 ? (double)port->mtu : NAN, NULL, NULL);
}

static void put_data(struct exposition *out, const struct port *port)
{
    struct common_counters common = common_counters_of(&port->counters);
    port_sample(out, port, common.bytes[0], "direction", "send");
    port_sample(out, port, common.bytes[1], "direction", "receive");
}

/* Each keeps a series of its own, since a sum would seem to be reset when one of them is. */
static void put_counters(struct exposition *out, const struct port *port, bool losses)
{
    char number[16];
    text_format(number, sizeof number, "%d", port->number);
    for (size_t i = 0; i < port->counters.count; i++) {
        const char *name = port->counters.items[i].name;
        if (counter_means_errors(name) == losses && strcmp(name, "port_xmit_data") != 0 &&
            strcmp(name, "port_rcv_data") != 0)
            exposition_sample(out, (double)port->counters.items[i].value, "device", port->device,
                              "port", number, "rail", port->rail, "counter", name, "meaning",
                              counter_kind_name(counter_kind_of(name)), NULL);
    }
}

static void put_errors(struct exposition *out, const struct port *port)
{
    put_counters(out, port, true);
}

static void put_events(struct exposition *out, const struct port *port)
{
    put_counters(out, port, false);
}

static const struct {
    const char *name;
    void (*put)(struct exposition *out, const struct port *port);
    const char *help;
} port_families[] = {
    {"rdmabench_port_active", put_active, "Whether the port is active."},
    {"rdmabench_port_state_info", put_state, "The port's state."},
    {"rdmabench_port_rate_bytes_per_second", put_rate, "The link's negotiated rate."},
    {"rdmabench_port_mtu_bytes", put_mtu, "The active RDMA MTU."},
    {"rdmabench_port_data_bytes_total", put_data, "All the port's traffic, not only tests'."},
    {"rdmabench_port_errors_total", put_errors, "The driver's counters of loss and corruption."},
    {"rdmabench_port_events_total", put_events, "Its other counters, each in its own unit."},
};

static void expose_ports(struct exposition *out, const struct host_reading *reading)
{
    for (size_t f = 0; f < ARRAY_LENGTH(port_families); f++) {
        exposition_family(out, port_families[f].name, port_families[f].help);
        for (size_t p = 0; p < reading->port_count; p++)
            port_families[f].put(out, reading->ports[p]);
    }
}

static void expose_lost_ports(struct exposition *out, const struct port_record *record)
{
    exposition_family(out, "rdmabench_port_lost_info", "A port that this host had, and has lost.");
    for (size_t i = 0; i < record->count; i++) {
        const struct port_entry *entry = &record->entries[i];
        char number[16];
        text_format(number, sizeof number, "%d", entry->port);
        if (entry->lost)
            exposition_sample(out, 1, "device", entry->device, "port", number, "pci", entry->pci,
                              "guid", entry->guid, NULL);
    }
}

static void expose_findings(struct exposition *out, const struct findings *findings)
{
    exposition_family(out, "rdmabench_finding_info", "What GET /v1/host finds wrong.");
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->items[i];
        const struct finding *first = findings->items;
        while (strcmp(first->code, finding->code) != 0 ||
               strcmp(first->device, finding->device) != 0)
            first++;
        if (first == finding) /* two ports of one device would repeat the series */
            exposition_sample(out, 1, "code", finding->code, "device", finding->device, "level",
                              finding_severity(finding), NULL);
    }
}

/* The daemon itself. */

static double count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    if (!directory)
        return NAN;
    int count = -1; /* less the directory's own */
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

static double resident_bytes(void)
{
    char pages[128];
    const char *second =
        sysfs_read_text("/proc/self", "statm", pages, sizeof pages) ? strchr(pages, ' ') : NULL;
    return second ? strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) : NAN;
}

static void expose_process(struct exposition *out)
{
    struct timespec cpu = {0};
    struct rlimit files = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    getrlimit(RLIMIT_NOFILE, &files);
    exposition_single(out, "process_cpu_seconds_total",
                      (double)cpu.tv_sec + clock_seconds(cpu.tv_nsec), "User and system CPU time.");
    exposition_single(out, "process_resident_memory_bytes", resident_bytes(), "Resident memory.");
    exposition_single(out, "process_open_fds", count_descriptors(), "Open file descriptors.");
    exposition_single(out, "process_max_fds", (double)files.rlim_cur, "The limit on them.");
}

static void expose_service(struct exposition *out, const struct api *api)
{
    const struct store_health *history = store_health(api->store);
    exposition_single(out, "process_start_time_seconds", (double)api->started_ms / 1000,
                      "When the daemon started.");
    exposition_single(out, "rdmabench_config_reload_failed", api->reload_failed,
                      "Whether the last reload was refused, so that an older config is in force.");
    exposition_single(
        out, "rdmabench_fleet_source_failing", membership_failure(api->membership) != NULL,
        "Whether the source under [fleet] fails, so that hosts or leaves stay as they were.");
    exposition_single(out, "rdmabench_live_tests", (double)tests_live_count(api->tests),
                      "Tests that are queued or running, started here or by peers.");
    exposition_single(out, "rdmabench_history_healthy", history->state == STORE_HEALTHY,
                      "Whether the history works, and no damaged file was set aside.");
    exposition_single(out, "rdmabench_history_tests", (double)history->tests, "Stored tests.");
    exposition_single(out, "rdmabench_history_size_bytes", (double)history->bytes,
                      "The history's size.");
    exposition_single(out, "rdmabench_history_failed_writes_total", (double)history->failed_writes,
                      "Writes to the history that failed.");
}

static void read_host(struct job *job)
{
    struct scrape *scrape = CONTAINER_OF(job, struct scrape, job);
    struct host_reading reading;
    known_ports_read(scrape->known, scrape->config, HOST_COUNTERS | HOST_FINDINGS, &reading);
    exposition_family(&scrape->out, "rdmabench_build_info", "The daemon's version.");
    exposition_sample(&scrape->out, 1, "version", PACKAGE_VERSION, NULL);
    expose_process(&scrape->out);
    expose_findings(&scrape->out, &reading.findings);
    expose_ports(&scrape->out, &reading);
    expose_lost_ports(&scrape->out, &reading.record);
    host_reading_clear(&reading);
}

static void deliver(struct job *job)
{
    struct scrape *scrape = CONTAINER_OF(job, struct scrape, job);
    char *text = exposition_close(&scrape->out);
    exchange_reply_bytes(scrape->exchange, 200, EXPOSITION_TYPE, text, scrape->out.size);
    free(scrape);
}

static void handle_metrics(struct exchange *exchange, void *arg)
{
    struct api *api = arg;
    struct scrape *scrape = malloc(sizeof *scrape);
    if (!scrape) {
        exchange_refuse_no_memory(exchange);
        return;
    }
    *scrape = (struct scrape){
        .exchange = exchange, .config = exchange_config(exchange), .known = api->known};
    exposition_open(&scrape->out);
    expose_service(&scrape->out, api);
    scoreboard_expose(api->scoreboard, &membership_current(api->membership)->names, clock_now_ns(),
                      &scrape->out);
    sweep_metrics_expose(&api->latest_sweep, &scrape->out);
    mesh_expose(api->fleet.mesh, &scrape->out);
    offload_submit_low(api->offload, &scrape->job, read_host, deliver);
}

static void score(const struct test_summary *summary, void *arg)
{
    struct api *api = arg;
    scoreboard_add(api->scoreboard, summary, &membership_current(api->membership)->names,
                   clock_now_ns());
}

static void score_test(const struct test_result *result, void *api)
{
    struct test_summary summary;
    summary_from_result(&summary, result);
    score(&summary, api);
}

bool api_start_metrics(struct api *api)
{
    api->started_ms = clock_wall_ms();
    api->scoreboard = scoreboard_new();
    tests_observe(api->tests, score_test, api);
    pinger_observe(api->pinger, score, api);
    sweep_metrics_follow(&api->latest_sweep, api->sweeps, api->store);
    return api->scoreboard != NULL;
}

const struct route api_metrics_routes[] = {
    {"GET", "/metrics", ACCESS_READ, handle_metrics, NULL},
    {0},
};
