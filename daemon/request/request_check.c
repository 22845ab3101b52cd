/* The requests that cannot work, each refused with its reason. */
#include <inttypes.h>

#include "request/outline.h"
#include "request/request_internal.h"

#define COMBINATION "invalid_combination"

/* Refuses a top-level field, showing its value as the echo has it. */
static bool refuse(const struct request *request, struct problem *problem, const char *code,
                   const char *name, const char *allowed, const char *why)
{
    const struct field *field = fields_find(request_fields, name);
    json_t *value = field->type->echo(field, (const char *)request + field->offset);
    char given[FIELD_TEXT_BYTES] = "";
    char unused[FIELD_WHY_BYTES];
    if (!field_scalar(value, given, unused))
        json_dumpb(value, given, sizeof given - 1, JSON_ENCODE_ANY);
    json_decref(value);

    char pointer[sizeof problem->pointer];
    text_format(pointer, sizeof pointer, "/%s", name);
    return field_refuse(problem, code, pointer, given, allowed, "%s", why);
}

static bool check_verb(const struct request *request, struct problem *problem)
{
    if (verb_runs_on(&verb_table[request->verb], request->transport))
        return true;
    char verbs[FIELD_TEXT_BYTES] = "";
    for (size_t i = 0; i < VERB_COUNT; i++)
        if (verb_runs_on(&verb_table[i], request->transport))
            text_append(verbs, sizeof verbs, "%s%s", *verbs ? ", " : "", verb_table[i].name);
    char why[FIELD_WHY_BYTES];
    text_format(why, sizeof why, "the transport %s has no %s, only %s",
                transport_of(request->transport)->name, verb_table[request->verb].name, verbs);
    return refuse(request, problem, COMBINATION, "verb", verbs, why);
}

static bool has_repeats(const struct request_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        for (size_t j = 0; j < i; j++)
            if (list->items[i] == list->items[j])
                return true;
    return false;
}

static double count_samples(const struct request *request)
{
    return (double)request->iterations * (double)request->qps * (double)request->size_bytes.count *
           (request->direction == DIRECTION_BOTH ? 2 : 1) * (request->load.on ? 2 : 1);
}

static bool check_combinations(const struct request *request, struct problem *problem)
{
    const struct verb *verb = &verb_table[request->verb];
    struct plan outline = request_outline(request);
    bool ping = request->kind == KIND_PING;
    bool bandwidth = request->kind == KIND_BANDWIDTH;
    bool timed = request->duration_s >= 0;
    const struct transport_traits *transport = plan_transport(&outline);
    bool tcp = transport->sockets;
    bool gpu = request_uses_gpu(request);
    const struct {
        bool broken;
        const char *field;
        const char *allowed;
        const char *why;
    } rules[] = {
        {timed && request->iterations >= 0, "iterations", "null",
         "give either this or duration_s, not both"},
        {ping && timed, "duration_s", "null",
         "a ping counts round trips, so give iterations, or use the kind latency"},
        {ping && request->size_bytes.count > 1, "size_bytes", "one size",
         "a ping has one size; the kind latency takes a list"},
        {verb->atomic && (outline.smallest_size != VERB_ATOMIC_BYTES ||
                          outline.largest_size != VERB_ATOMIC_BYTES),
         "size_bytes", "8", "an atomic operation always moves 8 bytes"},
        {request->srq && !transport->shares_receives, "srq", "false",
         "only rc and ud have shared receive queues"},
        {request->srq && !verb->needs_receive, "srq", "false",
         "this verb takes no receive; send, send_imm and write_imm do"},
        {request->connect == CONNECT_CM && !transport->managed, "connect", "auto or direct",
         "the connection manager is used for rc only"},
        {transport->signals_all && request->signal_every > 1, "signal_every", "1",
         "on srd every request must be signalled"},
        {transport->datagram && verb->fetches && request->outstanding_reads >= 0,
         "outstanding_reads", "null", "on srd only depth limits the reads in flight"},
        {request->threads > request->qps, "threads", "at most qps",
         "each thread needs a queue pair of its own, so raise qps or leave it out"},
        {(int64_t)request->flow_label.count > request->qps, "flow_label", "at most qps labels",
         "each label needs a queue pair of its own, so raise qps or leave it out"},
        {has_repeats(&request->flow_label), "flow_label", "labels that differ",
         "a label is listed twice"},
        {request->depth >= 0 && request->batch > request->depth, "batch", "at most depth",
         "a batch cannot be larger than depth, the messages in flight"},
        {!bandwidth && request->rate_limit_bits_per_s >= 0, "rate_limit_bits_per_s", "null",
         "only a bandwidth test has a rate to limit"},
        {request->burst >= 0 && request->rate_limit_bits_per_s < 0, "burst", "null",
         "only a test with rate_limit_bits_per_s pauses between bursts"},
        {request->gap_s > 0 && (bandwidth || tcp || request->load.on), "gap_s", "null",
         "only round trips over RDMA, and without a load, can have a gap"},
        {request->stall_timeout_s >= 0 && request->gap_s >= request->stall_timeout_s, "gap_s",
         "less than stall_timeout_s", "each gap would be taken for a stall"},
        {request->keep_samples && (bandwidth || timed), "keep_samples", "false",
         "samples are kept only of a latency test or a ping with iterations"},
        {request->keep_samples && count_samples(request) > REQUEST_MAX_SAMPLES, "keep_samples",
         "false", "a test keeps at most 100000 samples, over all its sizes and directions"},
        {!bandwidth && request->cooldown_s > 0, "cooldown_s", "0",
         "only a bandwidth test cools down"},
        {request->load.on && request->kind != KIND_LATENCY, "load", "null",
         "only the kind latency is measured under load"},
        {tcp && gpu, "transport", "any but tcp", "tcp cannot send from cuda or rocm memory"},
        {tcp && request->posting != POSTING_AUTO, "posting", "auto", "tcp posts no requests"},
        {request->posting == POSTING_DIRECT &&
             (!bandwidth || request->transport != TRANSPORT_RC ||
              (request->verb != VERB_WRITE && request->verb != VERB_READ)),
         "posting", "auto, post_send or wr",
         "direct posts only the writes or reads of a bandwidth test on rc"},
        {tcp && request->verify, "verify", "false", "payloads are not checked on tcp"},
        {tcp && request->mr_per_buffer, "mr_per_buffer", "false", "tcp registers no memory"},
        {tcp && request->on_demand_paging, "on_demand_paging", "false", "tcp registers no memory"},
        {gpu && request->on_demand_paging, "on_demand_paging", "false",
         "only host memory is paged on demand"},
        {tcp && request->flow_label.count > 0, "flow_label", "null",
         "flow labels belong to queue pairs, and tcp has none"},
        {tcp && request->trace, "trace", "false", "only RoCE flows are traced"},
        {gpu && request->verify, "verify", "false",
         "the CPU checks payloads, and cannot read cuda or rocm memory"},
        {gpu && request->inline_bytes > 0, "inline", "0",
         "the CPU copies inline data, and cannot read cuda or rocm memory"},
        {gpu && !bandwidth && request->verb == VERB_WRITE, "verb", "any but write",
         "a round trip of plain writes has the CPU watch the buffer, which it cannot do in cuda "
         "or rocm memory; write_imm works"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(rules); i++)
        if (rules[i].broken)
            return refuse(request, problem, COMBINATION, rules[i].field, rules[i].allowed,
                          rules[i].why);
    return true;
}

static bool check_registration(const struct request *request, const struct request *load,
                               struct problem *problem)
{
    bool gpu = request_uses_gpu(request) || (load && request_uses_gpu(load));
    for (enum role role = ROLE_LOCAL; role <= ROLE_REMOTE; role++) {
        struct memory_spec memory = request->sides[role].memory;
        if (memory.registration == GPU_REGISTRATION_AUTO ||
            (gpu && memory_can_register(memory.kind, memory.registration)))
            continue;
        const char *name = gpu_registration_names[memory.registration];
        const char *pointer = memory.registration == request->memory.registration
                                  ? "/gpu_registration"
                              : role == ROLE_LOCAL ? "/local/gpu_registration"
                                                   : "/remote/gpu_registration";
        return field_refuse(problem, COMBINATION, pointer, name, "auto",
                            "%s is no way to register %s memory; set memory, or leave this out",
                            name, memory_kinds[memory.kind].name);
    }
    return true;
}

static bool check_datagram(const struct request *request, struct problem *problem)
{
    int64_t most = request_datagram_bytes(request);
    if (!transport_of(request->transport)->one_packet || request->lower_to_fit ||
        request_outline(request).largest_size <= most)
        return true;
    char allowed[64];
    char why[FIELD_WHY_BYTES];
    text_format(allowed, sizeof allowed, "1 to %" PRId64, most);
    text_format(why, sizeof why,
                "a ud message is one packet, so at most the MTU, %" PRId64 " bytes", most);
    return refuse(request, problem, COMBINATION, "size_bytes", allowed, why);
}

static bool check_timeout(const struct request *request, struct problem *problem)
{
    double traffic_s = request_traffic_s(request);
    char allowed[64];
    char why[FIELD_WHY_BYTES];
    if (request->timeout_s > fields_find(request_fields, "timeout_s")->max)
        return refuse(request, problem, COMBINATION, "duration_s", "less",
                      "all the sizes together would take more than two years");
    if (request->timeout_s > traffic_s)
        return true;
    text_format(allowed, sizeof allowed, "more than %g", traffic_s);
    text_format(why, sizeof why, "it would end the test early, since the traffic alone takes %g s",
                traffic_s);
    return refuse(request, problem, COMBINATION, "timeout_s", allowed, why);
}

static bool check_limits(const struct request *request, const struct request *load,
                         const struct config_limits *limits, struct problem *problem)
{
    /* How long iterations take shows only as they run, so each side times them. */
    double runs = (double)request->size_bytes.count * (load ? 2 : 1);
    bool pins = !transport_of(request->transport)->sockets;
    const struct {
        const char *field;
        double asked;
        const char *name;
        int64_t limit;
    } uses[] = {
        {"threads", (double)request->threads, "threads", limits->threads},
        {"qps", (double)request->qps, "qps", limits->qps},
        {"duration_s", request->duration_s * runs, "duration_s", limits->duration_s},
        {"warmup_s", request->warmup_s * runs, "duration_s", limits->duration_s},
        {"cooldown_s", request->cooldown_s, "duration_s", limits->duration_s},
        {"size_bytes", pins ? (double)request_outline(request).largest_size : 0, "pinned_bytes",
         limits->pinned_bytes},
        {"load", load ? (double)(request->threads + load->threads) : 0, "threads", limits->threads},
        {"load", load ? (double)(request->qps + load->qps) : 0, "qps", limits->qps},
        {"load", load ? load->warmup_s * (double)request->size_bytes.count : 0, "duration_s",
         limits->duration_s},
        {"load", load && pins ? (double)load->size_bytes.items[0] : 0, "pinned_bytes",
         limits->pinned_bytes},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(uses); i++) {
        if (uses[i].limit <= 0 || uses[i].asked <= (double)uses[i].limit)
            continue;
        char allowed[64];
        char why[FIELD_WHY_BYTES];
        text_format(allowed, sizeof allowed, "at most %" PRId64, uses[i].limit);
        text_format(why, sizeof why,
                    "the test needs %.15g, and this host's limit is %" PRId64
                    " (%s under [limits] in its config)",
                    uses[i].asked, uses[i].limit, uses[i].name);
        return refuse(request, problem, "limit_exceeded", uses[i].field, allowed, why);
    }
    return true;
}

static bool check_load(const struct request *request, const struct request *load,
                       struct problem *problem)
{
    return transport_of(request->transport)->sockets == transport_of(load->transport)->sockets ||
           field_refuse(problem, COMBINATION, "/load/transport",
                        transport_of(load->transport)->name, NULL,
                        "a test and its load both run on tcp, or neither does");
}

bool request_check(const struct request *request, const struct request *load,
                   const struct config_limits *limits, struct problem *problem)
{
    if (!request->peer[0])
        return field_refuse(problem, "missing_field", "/peer", NULL, NULL,
                            "this field is required, as in {\"peer\": \"node2\"}");
    return check_verb(request, problem) && check_combinations(request, problem) &&
           check_registration(request, load, problem) && check_datagram(request, problem) &&
           (!load || check_load(request, load, problem)) &&
           (!limits || check_limits(request, load, limits, problem)) &&
           check_timeout(request, problem);
}
