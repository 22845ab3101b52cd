/* The HTTP API: the server and all its routes. Main thread only. */
#pragma once

#include "http/exchange.h"
#include "monitor/fleet.h"
#include "monitor/port_poll.h"
#include "monitor/run_test.h"
#include "monitor/sweep_metrics.h"

struct server;

/* What handlers work on; their `arg`. main.c owns it, and each part outlives the server. */
struct api {
    struct event_base *base;
    struct offload *offload;       /* for short blocking jobs, such as reading sysfs */
    struct offload *discovery;     /* for lists of targets and reports, which may take seconds */
    struct fleet_poll *fleet_poll; /* the one under way, which discoveries share */
    struct membership *membership;
    struct store *store;
    struct peers *peers;
    struct tests *tests;
    struct pinger *pinger;
    struct sweeps *sweeps;
    struct acceptances *acceptances;
    struct scoreboard *scoreboard;
    struct sweep_metrics latest_sweep;
    struct run_test_services runs;
    struct fleet_services fleet;
    struct fleet_watch *fleet_watch; /* while anybody waits for the fleet's view */
    unsigned fleet_histories;        /* that are being gathered */
    struct known_ports *known;       /* for the thread of `offload` */
    bool reload_failed;
    int port; /* that it listens on */
    int64_t started_ms;
};

/* Gives `server` every table of routes. False when out of memory. */
bool api_add_routes(struct api *api, struct server *server);

/* Sets `scoreboard` and has it follow the tests. False when out of memory. */
bool api_start_metrics(struct api *api);

extern const struct route api_acceptance_report_routes[];
extern const struct route api_check_routes[];
extern const struct route api_discovery_routes[];
extern const struct route api_fleet_routes[];
extern const struct route api_metrics_routes[];
extern const struct route api_probe_routes[];
extern const struct route api_host_routes[];
extern const struct route api_schema_routes[];
extern const struct route api_server_half_routes[];
extern const struct route api_topology_routes[];
extern const struct route api_web_routes[];
extern const struct route api_peer_routes[];
extern const struct route api_sweep_routes[];
