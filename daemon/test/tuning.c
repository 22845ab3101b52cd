#include "test/tuning.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "rdma/tcp.h"
#include "result/rules.h"

enum {
    DEEPEST_DEFAULT = 1024,
    DEEPEST_FOR_LARGE = 128,
    REQUESTS_PER_FLOW = 8192,
    TRIP_RX_DEPTH = 16,
    WARMUP_RUNS = 10,
    MAX_DEPTH = 32768,
    /* 7 would be the most, but Soft-RoCE takes it for "never give up". */
    RETRY_COUNT = 6,
    SHORTEST_ACK_EXPONENT = 14,
    LONGEST_ACK_EXPONENT = 24,
};

#define OWN_SLOTS_BYTES (INT64_C(16) << 20)
#define DEEP_QUEUE_BYTES (INT64_C(1) << 20)
/* A queue pair asks for an ACK at least this often, however long its messages are. */
#define BYTES_PER_ACK (INT64_C(512) << 10)
#define ACK_TIMEOUT_UNIT_S 4.096e-6
#define LONGEST_SPAN_NS (86400 * NS_PER_S)
#define SHORTEST_STALL_S 5.0
#define SHORTEST_LOSS_TIMEOUT_S 0.2

struct device_limits tuning_device_limits(const struct open_port *nic)
{
    const struct ibv_device_attr *device = &nic->device;
    struct device_limits limits = {
        .qps = device->max_qp,
        .depth = number_min(device->max_qp_wr, device->max_cqe),
        .reads = number_min(device->max_qp_rd_atom, device->max_qp_init_rd_atom),
        .message_bytes = nic->max_message_bytes,
        .atomics = device->atomic_cap != IBV_ATOMIC_NONE,
        .srq = device->max_srq > 0,
    };
    if (nic->local.fabric == FABRIC_EFA)
        limits.srd = efa_query_srd(nic->context);
    text_copy(limits.device, sizeof limits.device, nic->local.device);
    return limits;
}

static bool fit_iwarp(struct request *request, struct fault *fault)
{
    if (transport_of(request->transport)->sockets)
        return true;
    if (request->transport_defaulted)
        request->transport = TRANSPORT_RC;
    struct plan outline = request_outline(request);
    if (!plan_transport(&outline)->managed)
        return fault_set(fault, FAULT_UNSUPPORTED, "iWARP has only the transport rc");
    if (request->connect == CONNECT_DIRECT)
        return fault_set(fault, FAULT_UNSUPPORTED, "iWARP connects only with connect: cm");
    if (plan_uses_receives(&outline) && request->verb != VERB_SEND)
        return fault_set(fault, FAULT_UNSUPPORTED, "iWARP has no immediate data, which %s%s needs",
                         outline.verb->name, request->verify ? " with verify" : "");
    request->connect = CONNECT_CM;
    return true;
}

/* SRD hides loss, so it could not be held to such a limit. */
static bool limits_loss(const struct request *request)
{
    const struct request_floor *floors = request->expect.directions;
    return floors[DIRECTION_FORWARD].max_loss_ratio >= 0 ||
           floors[DIRECTION_REVERSE].max_loss_ratio >= 0;
}

static bool fit_efa(struct request *request, struct fault *fault)
{
    bool sends = request->verb_defaulted || verb_runs_on(&verb_table[request->verb], TRANSPORT_UD);
    if (request->transport_defaulted)
        request->transport = sends && limits_loss(request) ? TRANSPORT_UD : TRANSPORT_SRD;
    if (request->verb_defaulted)
        request->verb = VERB_SEND; /* until the devices have told what else they can do */
    if (!transport_of(request->transport)->datagram) {
        fault_set(fault, FAULT_UNSUPPORTED, "EFA has only the transports srd and ud");
        return fault_hint(fault, "Leave transport at its default.");
    }
    if (verb_table[request->verb].atomic)
        return fault_set(fault, FAULT_UNSUPPORTED, "EFA does not support atomics");
    if (request->signal_every > 1)
        return fault_set(fault, FAULT_UNSUPPORTED,
                         "signal_every: %" PRId64 " is more than the 1 that EFA allows",
                         request->signal_every);
    if (request->kind == KIND_BANDWIDTH)
        request->signal_every = 1;
    /* Only some EFA devices can raise an event, and verbs does not tell which. */
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++)
        if (request->sides[role].completion == COMPLETION_ADAPTIVE)
            request->sides[role].completion = COMPLETION_POLL;
    if (request->completion == COMPLETION_ADAPTIVE)
        request->completion = COMPLETION_POLL;
    return true;
}

/* Each thread, and each flow label, keeps an equal part. */
static void fit_qps(struct request *request, const struct path *path)
{
    const struct path_end *ends = path->ends;
    int64_t wanted = rules_qps_to_fill(
        number_min(ends[ROLE_LOCAL].link_bits_per_s, ends[ROLE_REMOTE].link_bits_per_s),
        (int)number_max(ends[ROLE_LOCAL].bond_members, ends[ROLE_REMOTE].bond_members));
    int64_t times =
        number_min((wanted + request->qps - 1) / request->qps, path->most_qps / request->qps);
    if (rules_may_add_qps(request))
        request->qps *= number_max(times, 1);
    request->qps_defaulted = false;
}

/* A queue pair without a label gets one that nobody knows. */
static void choose_labels(struct request *request)
{
    struct request_list *labels = &request->flow_label;
    labels->count = (size_t)number_min(request->qps, REQUEST_MAX_LIST);
    for (size_t i = 0; i < labels->count; i++)
        labels->items[i] = (int64_t)i + 1;
}

/* UC shows loss as UD does, and follows its label on every device. */
static bool needs_connection(const struct request *request, const struct path *path)
{
    return request->transport_defaulted && transport_of(request->transport)->datagram &&
           !request->srq && request->flow_label.count > 0 && path->routed &&
           path->datagrams_ignore_labels;
}

double tuning_usable_bits_per_s(const struct request *request, const struct path_end ends[2])
{
    double usable = INFINITY;
    for (const struct path_end *end = ends; end < ends + 2; end++)
        usable = fmin(usable, rules_usable_rate(rules_count_flows(request), end->usable_bits_per_s,
                                                (double)end->link_bits_per_s, end->bond_members));
    return usable;
}

/* Cuts sizes that nobody asked for. Returns the first one over `most` that was asked for, or 0. */
static int64_t cut_sizes(struct request *request, int64_t most)
{
    struct request_list *sizes = &request->size_bytes;
    bool may_cut = request->size_defaulted ||
                   (request->lower_to_fit && transport_of(request->transport)->one_packet);
    size_t kept = 0;
    for (size_t i = 0; i < sizes->count; i++) {
        if (sizes->items[i] <= most)
            sizes->items[kept++] = sizes->items[i];
        else if (!may_cut)
            return sizes->items[i];
    }
    if (!kept)
        sizes->items[kept++] = most;
    sizes->count = kept;
    return 0;
}

/* A device may report a longer datagram sent, and drop it. */
static bool fit_datagrams(struct request *request, struct fault *fault)
{
    int64_t excess = cut_sizes(request, request->mtu);
    return !excess || fault_set(fault, FAULT_UNSUPPORTED,
                                "a UD message is one packet: %" PRId64 " bytes do not fit this "
                                "path's MTU of %" PRId64,
                                excess, request->mtu);
}

bool tuning_fit_path(struct request *request, const struct path *path, struct fault *fault)
{
    const struct path_end *ends = path->ends;
    enum role smaller = ends[ROLE_REMOTE].mtu < ends[ROLE_LOCAL].mtu ? ROLE_REMOTE : ROLE_LOCAL;
    if (request->lower_to_fit)
        request->mtu = number_min(request->mtu, ends[smaller].mtu);
    if (request->mtu > ends[smaller].mtu) {
        fault->side = (enum fault_side)smaller;
        return fault_set(fault, FAULT_UNSUPPORTED,
                         "%s%s%s has an MTU of %d, less than mtu %" PRId64, ends[smaller].device,
                         *ends[smaller].netdev ? " through " : "", ends[smaller].netdev,
                         ends[smaller].mtu, request->mtu);
    }
    if (request->mtu == REQUEST_UNSET)
        request->mtu = ends[smaller].mtu;
    if (ends[ROLE_LOCAL].fabric == FABRIC_IWARP && !fit_iwarp(request, fault))
        return false;
    if (ends[ROLE_LOCAL].fabric == FABRIC_EFA && !fit_efa(request, fault))
        return false;
    if (ends[ROLE_LOCAL].fabric != FABRIC_EFA && request->transport == TRANSPORT_SRD)
        return fault_set(fault, FAULT_UNSUPPORTED, "only EFA has the transport srd, and %s is %s",
                         ends[ROLE_LOCAL].device, port_fabric_name(ends[ROLE_LOCAL].fabric));
    if (request->pkey == REQUEST_UNSET && path->partition >= 0 &&
        request_pkey_index(request, ROLE_LOCAL) == REQUEST_UNSET)
        request->pkey = path->partition;
    fit_qps(request, path);
    if (request->trace && !request->flow_label.count && ends[ROLE_LOCAL].fabric == FABRIC_ROCE)
        choose_labels(request);
    if (request->connect == CONNECT_AUTO)
        request->connect = CONNECT_DIRECT;
    if (transport_of(request->transport)->sockets && request->qps > TCP_MAX_CONNECTIONS)
        return fault_set(fault, FAULT_UNSUPPORTED, "the TCP baseline makes at most %d connections",
                         TCP_MAX_CONNECTIONS);
    if (request->transport_defaulted && !request->size_defaulted &&
        ends[ROLE_LOCAL].fabric != FABRIC_EFA &&
        request_outline(request).largest_size > request->mtu)
        request->transport = TRANSPORT_RC;
    if (needs_connection(request, path))
        request->transport = TRANSPORT_UC;
    return !transport_of(request->transport)->one_packet || fit_datagrams(request, fault);
}

static bool within(const char *device, const char *field, int64_t asked, int64_t limit,
                   struct fault *fault)
{
    return asked <= limit ||
           fault_set(fault, FAULT_UNSUPPORTED,
                     "%s: %" PRId64 " is more than the %" PRId64 " that %s allows", field, asked,
                     limit, device);
}

static int64_t largest_message(const struct request *request, const struct device_limits *limits)
{
    bool rdma = request->transport == TRANSPORT_SRD && verb_table[request->verb].remote_access;
    return rdma ? limits->srd.rdma_bytes : limits->message_bytes;
}

static bool fit_srd_device(struct request *request, const struct device_limits *limits,
                           struct fault *fault)
{
    const struct verb *verb = &verb_table[request->verb];
    if (*limits->srd.missing) {
        fault_set(fault, FAULT_UNSUPPORTED, "%s has no SRD: %s", limits->device,
                  limits->srd.missing);
        return fault_hint(fault, "Install rdma-core's libefa, or set transport to ud.");
    }
    if (verb->remote_access && !(verb->fetches ? limits->srd.reads : limits->srd.writes)) {
        fault_set(fault, FAULT_UNSUPPORTED, "%s has no %s on SRD", limits->device, verb->name);
        return fault_hint(fault, "Leave verb at its default. Only some instance types read and "
                                 "write, and writes also need a newer libefa than rdma-core 44's.");
    }
    int64_t most = number_max(largest_message(request, limits), 1);
    if (within(limits->device, "size_bytes", cut_sizes(request, most), most, fault))
        return true;
    return !verb->remote_access &&
           fault_hint(fault, "A send on SRD is one packet. Reads and writes may be larger.");
}

/* A send is one packet, so a stream needs writes or reads to fill a link. */
static bool fit_srd(struct request *request, const struct device_limits limits[2],
                    struct fault *fault)
{
    bool only_sends = request->posting == POSTING_POST_SEND || request->inline_bytes > 0;
    if (only_sends && verb_table[request->verb].remote_access) {
        fault_set(fault, FAULT_UNSUPPORTED, "on SRD, %s takes only sends",
                  request->inline_bytes > 0 ? "inline" : "posting: post_send");
        return fault_hint(fault, "Leave that field at its default, or set verb to send.");
    }
    if (request->verb_defaulted && request->kind == KIND_BANDWIDTH && !only_sends) {
        if (limits[0].srd.writes && limits[1].srd.writes)
            request->verb = VERB_WRITE;
        else if (limits[0].srd.reads && limits[1].srd.reads)
            request->verb = VERB_READ;
    }
    for (int role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        if (!fit_srd_device(request, &limits[role], fault)) {
            fault->side = role;
            return false;
        }
    }
    return true;
}

static bool check_device(const struct request *request, const struct plan *outline,
                         const struct device_limits *limits, struct fault *fault)
{
    const char *device = limits->device;
    int64_t qps = request->qps * (request->direction == DIRECTION_BOTH ? 2 : 1);
    if (outline->verb->atomic && !limits->atomics)
        return fault_set(fault, FAULT_UNSUPPORTED, "%s does not support atomics", device);
    if (request->srq && !limits->srq)
        return fault_set(fault, FAULT_UNSUPPORTED, "%s does not support srq", device);
    return within(device, "queue pairs", qps, limits->qps, fault) &&
           within(device, "depth", request->depth, limits->depth, fault) &&
           within(device, "rx_depth", request->rx_depth, limits->depth, fault) &&
           within(device, "outstanding_reads", request->outstanding_reads, limits->reads, fault) &&
           within(device, "size_bytes", outline->largest_size, largest_message(request, limits),
                  fault);
}

static int64_t default_depth(const struct request *request, const struct plan *outline)
{
    if (!plan_streams(outline))
        return 1;
    int64_t depth =
        number_clamp(DEEP_QUEUE_BYTES / outline->smallest_size, DEEPEST_FOR_LARGE, DEEPEST_DEFAULT);
    depth = number_clamp(REQUESTS_PER_FLOW / request->qps, 4, depth);
    if (request->verify || request->mr_per_buffer)
        depth = number_power_of_two_below(
            number_clamp(OWN_SLOTS_BYTES / (outline->largest_size * request->qps), 2,
                         number_min(depth, DEEPEST_FOR_LARGE / 2)));
    int64_t round = number_max(request->batch, number_min(request->signal_every, DEEPEST_DEFAULT));
    return number_max(depth, 2 * round);
}

static void fit_queues(struct request *request, const struct plan *outline,
                       const struct device_limits limits[2], struct tuning *tuning)
{
    int64_t deepest = number_clamp(number_min(limits[0].depth, limits[1].depth), 1, MAX_DEPTH);
    tuning->depth = request->depth != REQUEST_UNSET
                        ? request->depth
                        : number_min(default_depth(request, outline), deepest);
    if (transport_of(request->transport)->sockets)
        return;
    if (request->rx_depth == REQUEST_UNSET && plan_uses_receives(outline))
        request->rx_depth =
            plan_streams(outline) ? number_clamp(2 * tuning->depth, 8, deepest) : TRIP_RX_DEPTH;
    if (request->outstanding_reads == REQUEST_UNSET && outline->verb->fetches &&
        !plan_transport(outline)->datagram)
        request->outstanding_reads =
            number_clamp(number_min(limits[0].reads, limits[1].reads), 1, 128);
}

/* How long `bytes` of each queue pair take in the slower direction. */
static double seconds_for(const struct request *request, const struct tuning *tuning, double bytes)
{
    double slowest =
        fmin(tuning->bytes_per_s[DIRECTION_FORWARD], tuning->bytes_per_s[DIRECTION_REVERSE]);
    return bytes * (request->kind == KIND_BANDWIDTH ? (double)request->qps : 1) / slowest;
}

static double in_flight_bytes(const struct request *request, const struct tuning *tuning)
{
    double size = request_outline(request).largest_size;
    double in_flight = size * (double)tuning->depth;
    if (request->depth == REQUEST_UNSET) {
        double least =
            size * 2 * fmax((double)number_max(request->batch, request->signal_every), 1);
        double fitted = clock_seconds(PLAN_HORIZON_NS) / seconds_for(request, tuning, 1);
        in_flight = fmin(in_flight, fmax(least, fitted));
    }
    return in_flight;
}

double tuning_queue_s(const struct request *request, const struct tuning *tuning)
{
    return seconds_for(request, tuning, in_flight_bytes(request, tuning));
}

/* A warm-up has done its work once it has been through the whole send queue, and through the run
 * many times over. The probe sent full packets, and a shorter one may take as long. */
uint64_t tuning_warmup_messages(const struct request *request, const struct tuning *tuning,
                                int64_t size)
{
    if (!request->warmup_defaulted || request->kind != KIND_BANDWIDTH ||
        request->rate_limit_bits_per_s > 0)
        return 0;
    double depth = (double)tuning->depth;
    double messages = fmax(fmax(depth, DEEPEST_DEFAULT), WARMUP_RUNS * (double)request->iterations);
    double span_s = messages / depth * clock_seconds(tuning->round_trip_ns) +
                    seconds_for(request, tuning, messages * (double)number_max(size, request->mtu));
    return span_s < request->warmup_s ? (uint64_t)messages : 0;
}

static void fit_timeouts(struct request *request, const struct plan *outline, struct tuning *tuning)
{
    double size = outline->largest_size;
    double in_flight = in_flight_bytes(request, tuning);
    double round_trip_s = clock_seconds(tuning->round_trip_ns);
    double window_s = round_trip_s + seconds_for(request, tuning, in_flight);
    double ack_s = round_trip_s + seconds_for(request, tuning, fmin(in_flight, BYTES_PER_ACK));

    tuning->late_ack_s = 0;
    if (request->ack_timeout_exponent == REQUEST_UNSET && plan_transport(outline)->ack_timeout)
        request->ack_timeout_exponent =
            number_clamp((int64_t)ceil(log2(3 * ack_s / ACK_TIMEOUT_UNIT_S)), SHORTEST_ACK_EXPONENT,
                         LONGEST_ACK_EXPONENT);
    else if (plan_transport(outline)->ack_timeout &&
             ldexp(ACK_TIMEOUT_UNIT_S, (int)request->ack_timeout_exponent) < ack_s)
        tuning->late_ack_s = ack_s;
    if (request->retry_count == REQUEST_UNSET && plan_transport(outline)->ack_timeout)
        request->retry_count = RETRY_COUNT;
    double loss_s = fmax(SHORTEST_LOSS_TIMEOUT_S, 3 * window_s);
    tuning->loss_timeout_ns = clock_ns(loss_s);
    if (request->stall_timeout_s >= 0)
        return;
    double stall_s = fmax(SHORTEST_STALL_S, 4 * loss_s);
    if (plan_transport(outline)->ack_timeout)
        stall_s = fmax(stall_s, 4 * ldexp(ACK_TIMEOUT_UNIT_S, (int)request->ack_timeout_exponent));
    double round = fmax((double)request->batch, 1) * fmax((double)request->signal_every, 1);
    if (request->rate_limit_bits_per_s > 0)
        stall_s += 8 * size * (double)request->threads * fmax(round, (double)request->burst) /
                   request->rate_limit_bits_per_s;
    request->stall_timeout_s = ceil(fmin(stall_s, request->timeout_s));
}

bool tuning_fit_link(struct request *request, const struct device_limits limits[2],
                     struct tuning *tuning, struct fault *fault)
{
    if (request->transport == TRANSPORT_SRD && !fit_srd(request, limits, fault))
        return false;
    struct plan outline = request_outline(request);
    int64_t reads = number_max(number_min(limits[0].reads, limits[1].reads), 1);
    if (request->lower_to_fit)
        request->outstanding_reads = number_min(request->outstanding_reads, reads);
    for (int role = ROLE_LOCAL; !transport_of(request->transport)->sockets && role <= ROLE_REMOTE;
         role++) {
        if (!check_device(request, &outline, &limits[role], fault)) {
            fault->side = role;
            return false;
        }
    }
    fit_queues(request, &outline, limits, tuning);
    fit_timeouts(request, &outline, tuning);
    return true;
}

bool tuning_make_plan(const struct request *request, const struct tuning *tuning, enum role role,
                      struct plan *plan)
{
    *plan = request_outline(request);
    int64_t depth = tuning->depth;
    bool needs_rx_depth = plan_uses_receives(plan) && !plan_transport(plan)->sockets;
    if (depth < 1 || depth > MAX_DEPTH || request->stall_timeout_s <= 0 ||
        (needs_rx_depth && request->rx_depth == REQUEST_UNSET))
        return false;
    plan->depth = (unsigned)depth;
    plan->fit_depth = request->depth == REQUEST_UNSET;
    plan->rx_depth = (unsigned)number_max(request->rx_depth, 0);
    plan->batch = (unsigned)number_clamp(request->batch, 0, depth);
    plan->signal_every = plan_transport(plan)->signals_all
                             ? 1
                             : (unsigned)number_clamp(request->signal_every, 0, depth);
    plan->inline_bytes = (int)request->inline_bytes;
    plan->rate_limit_bytes_per_s = fmax(request->rate_limit_bits_per_s, 0) / 8;
    plan->burst = (unsigned)number_max(request->burst, 0);
    plan->gap_ns = clock_ns(fmax(request->gap_s, 0));
    plan->kept_samples = request->keep_samples ? (unsigned)request->iterations : 0;
    if (request->relaxed_ordering && plan_streams(plan))
        plan->access |= IBV_ACCESS_RELAXED_ORDERING;
    if (request->on_demand_paging)
        plan->access |= IBV_ACCESS_ON_DEMAND;
    plan->round_trip_ns = number_clamp(tuning->round_trip_ns, 0, LONGEST_SPAN_NS);
    plan->loss_timeout_ns = number_clamp(tuning->loss_timeout_ns, 0, LONGEST_SPAN_NS);
    plan->stall_timeout_ns = clock_ns(request->stall_timeout_s);
    plan->secret = tuning->secret;
    plan->settings = (struct qp_settings){
        .psn = tuning_first_psn(tuning),
        .ack_timeout_exponent = (int)number_max(request->ack_timeout_exponent, 1),
        .retry_count = (int)number_max(request->retry_count, 0),
        .outstanding_reads = (int)number_max(request->outstanding_reads, 1),
    };
    for (int end = END_ACTIVE; end <= END_PASSIVE; end++)
        plan->ends[end] = request_has_direction(request, request_direction_of(request, role, end));
    plan->bytes_per_s =
        fmax(tuning->bytes_per_s[request_direction_of(request, role, END_ACTIVE)], 0);
    plan->completion = request->sides[role].completion;
    plan->completion_vector = (int)request->sides[role].completion_vector;
    plan->numa_node = (int)request->sides[role].numa_node;
    plan->memory = request->sides[role].memory;
    return true;
}
