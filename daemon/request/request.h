/* A test request, parsed and checked by one table of fields. Its echo is the JSON of the request
 * with every default filled in, as a result's `request` shows it. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/config.h"
#include "base/problem.h"
#include "engine/verb.h"
#include "rdma/memory.h"
#include "request/field.h"

/* A number or enumeration that was not given and has no fixed default. Text is then empty. */
#define REQUEST_UNSET FIELD_UNSET

#define REQUEST_NAME_BYTES 64
#define REQUEST_ADDRESS_BYTES 46
#define REQUEST_MAX_LIST 64
#define REQUEST_MAX_LABELS 16
#define REQUEST_MAX_COUNTER_LIMITS 16
#define REQUEST_MAX_FLOW_LABEL 0xfffff
#define REQUEST_MAX_SAMPLES 100000

/* Defaults: the size of a round trip's messages, and enough of them in a ping that heavy loss
 * cannot be taken for chance. */
#define REQUEST_SMALL_BYTES 8
#define REQUEST_PING_ITERATIONS 32

enum direction {
    DIRECTION_FORWARD,
    DIRECTION_REVERSE,
    DIRECTION_BOTH,
};

enum connect_mode {
    CONNECT_AUTO,
    CONNECT_DIRECT,
    CONNECT_CM,
};

enum if_in_use {
    IF_IN_USE_REFUSE,
    IF_IN_USE_WAIT,
    IF_IN_USE_RUN,
};

/* Index of `sides`, and a host's part in a test. */
enum role {
    ROLE_LOCAL,
    ROLE_REMOTE,
};

struct request_list {
    size_t count;
    int64_t items[REQUEST_MAX_LIST];
};

/* `rail`, `memory` and `completion` hold the request's own values unless the side has others. */
struct request_side {
    char rail[REQUEST_NAME_BYTES];
    char device[REQUEST_NAME_BYTES];
    int64_t port;
    int64_t gid_index;
    int64_t pkey_index;
    char address[REQUEST_ADDRESS_BYTES]; /* see path/address_choice.h */
    char cpus[128];
    char affinity[FIELD_TEXT_BYTES - 1];
    int64_t numa_node;
    int64_t completion_vector;
    struct memory_spec memory;
    enum completion completion;
};

struct request_floor {
    double min_bits_per_s;
    double min_link_ratio;
    double max_p99_ns;
    double max_loss_ratio;
    double min_share_ratio;
    double min_worst_second_ratio;
};

struct request_counter_limits {
    size_t count;
    struct {
        char name[REQUEST_NAME_BYTES];
        int64_t limit;
    } items[REQUEST_MAX_COUNTER_LIMITS];
};

struct request_expect {
    struct request_floor directions[2];     /* by enum direction */
    struct request_counter_limits sides[2]; /* by enum role */

    /* As given for all; the above include them. */
    struct request_floor each_direction;
    struct request_counter_limits each_side;
};

struct request_labels {
    size_t count;
    struct {
        char name[REQUEST_NAME_BYTES];
        char value[256];
    } items[REQUEST_MAX_LABELS];
};

extern const struct field_type request_type_labels; /* reads one */

/* The bandwidth test that runs beside a latency test, as in struct request. What is unset takes a
 * bandwidth test's default: see request_of_load. */
struct request_load {
    bool on;
    enum verb_id verb;
    enum transport transport;
    enum direction direction;
    int64_t size_bytes;
    double warmup_s;
    int64_t qps;
    int64_t threads;
    int64_t depth;
    int64_t rx_depth;
    int64_t outstanding_reads;
    int64_t batch;
    int64_t signal_every;
    int64_t service_level;
    int64_t traffic_class;
    struct request_list flow_label;
    struct memory_spec memory;
    bool verify;
    double rate_limit_bits_per_s;
    struct request_floor expect;
};

/* The server half of a perftest script that a test looks for on its peer. */
struct request_server_half {
    int64_t port; /* unset when it looks for none */
    char tool[REQUEST_NAME_BYTES];
    double wait_s; /* may be unset */
    bool strict;
};

/* Plain data. Members marked "may be unset" are chosen while the test connects. */
struct request {
    char peer[272];
    enum kind kind;
    enum verb_id verb;
    bool verb_defaulted; /* so it may become a send on EFA; not echoed */
    enum transport transport;
    bool transport_defaulted; /* so a ping may use RC where there is no UD; not echoed */
    enum direction direction;
    struct request_list size_bytes;
    bool size_defaulted; /* not given, or "all": so it may be cut to the MTU on UD; not echoed */
    double duration_s;   /* exactly one of this and `iterations` is set */
    int64_t iterations;
    double warmup_s;
    double cooldown_s;
    bool warmup_defaulted; /* so it may end sooner before a short run; not echoed */
    double gap_s;          /* may be unset */
    int64_t qps;
    bool qps_defaulted; /* so it may be raised to fill the link; not echoed */
    int64_t threads;
    int64_t depth;             /* may be unset */
    int64_t rx_depth;          /* may be unset */
    int64_t outstanding_reads; /* may be unset */
    bool srq;
    int64_t batch;        /* may be unset */
    int64_t signal_every; /* may be unset */
    int64_t inline_bytes; /* `inline`: the largest message sent inline; may be unset */
    enum posting posting;
    enum completion completion;
    enum connect_mode connect;
    int64_t mtu; /* may be unset */
    bool lower_to_fit;
    int64_t ack_timeout_exponent; /* may be unset */
    int64_t retry_count;          /* may be unset */
    int64_t service_level;
    int64_t pkey; /* may be unset */
    int64_t traffic_class;
    struct request_list flow_label; /* may be empty */
    bool trace;
    bool prefer_ipv6;
    struct memory_spec memory;
    char rail[REQUEST_NAME_BYTES];
    struct request_side sides[2]; /* by enum role */
    enum if_in_use if_in_use;
    bool share_port;
    struct request_server_half server_half;
    double timeout_s;
    double stall_timeout_s; /* may be unset */
    bool mr_per_buffer;
    bool relaxed_ordering;
    bool on_demand_paging;
    bool verify;
    double rate_limit_bits_per_s; /* per direction; may be unset */
    int64_t burst;                /* may be unset */
    double interval_s;            /* may be unset */
    bool keep_samples;
    struct request_load load;
    struct request_labels labels;
    struct request_expect expect; /* each may be unset */
};

extern const struct field request_fields[];

/* Parses `body` over the config's [defaults], fills in the fixed defaults and refuses what cannot
 * work or passes the config's limits. A null member counts as not given. `config` may be
 * NULL. Any thread. */
bool request_parse(const json_t *body, const struct config *config, struct request *request,
                   struct problem *problem);

/* The same for an echo that a peer sent: this host's limits apply, but not its [defaults]. */
bool request_parse_echo(const json_t *echo, const struct config *config, struct request *request,
                        struct problem *problem);

/* The bandwidth test that `request->load` stands for, not yet fitted to any ports. It has the
 * test's peer, sides, MTU and partition. Any thread. */
bool request_of_load(const struct request *request, struct request *load, struct problem *problem);

/* A ping with nothing else given, to a stand-in for its peer. `config` may be NULL. False when the
 * config refuses it, or memory ran out. */
bool request_default_ping(const struct config *config, struct request *request);

/* Every field, null where unset. Parsing it gives the same request again. A new reference. */
json_t *request_to_json(const struct request *request);

/* The same for another host to run, without the defaults that depend on what the ports support. */
json_t *request_to_body(const struct request *request);

/* The body that config lines stand for: `expect.min_bits_per_s = 90G`, `size_bytes = 4k, 1M`.
 * Values stay text, which every field takes. A new reference, or NULL when out of memory. */
json_t *request_body_from_entries(const struct config_entries *entries);

/* Checks each line of [defaults] by itself. On failure `line` is the bad one's number. */
bool request_check_defaults(const struct config_entries *entries, struct problem *problem,
                            int *line);

/* Checks the lines of a probe module, which with a peer must make a request that can run. */
bool request_check_module(const struct config_entries *entries, const struct config *config,
                          struct problem *problem, int *line);

/* Whether `peer` is a host name, an IPv4 address or an [IPv6] address, with an optional port. */
bool request_peer_is_valid(const char *peer);

/* The name of a choice's value: "ud" for ("transport", TRANSPORT_UD). */
const char *request_choice_name(const char *key, int value);

/* How long its traffic lasts, uncounted parts included; with iterations, the warm-ups and gaps
 * alone. */
double request_traffic_s(const struct request *request);
