#include "sweep/discovery.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/text.h"
#include "peer/peers.h"
#include "sweep/port_facts.h"
#include "sweep/protocol.h"

/* A host that has never answered is far likelier dead than restarting. */
#define FIRST_TIMEOUT_NS (3 * NS_PER_S)
#define SHORTEST_PAUSE_NS (100 * NS_PER_MS)
#define LONGEST_AWAITED_PAUSE_NS (5 * NS_PER_S)
#define LONGEST_SILENT_PAUSE_NS (30 * NS_PER_S)

struct member {
    struct rollcall *rollcall;
    struct peer_call *call;
    struct event *pause;
    int64_t first_asked_ns; /* or 0 */
    bool awaited;
    char instance[64];
    json_t *identity;
    struct host_class class;
    json_t *error;
    enum fault_code fault;
};

struct rollcall {
    struct peers *peers;
    const struct hostlist *names;
    int64_t timeout_ns;
    rollcall_answer_fn *answered;
    void *arg;
    size_t pending;
    json_t *hello;
    json_t *instances; /* NULL until it is closed */
    struct member *members;
    struct roster_host *hosts;
};

static void on_pause(evutil_socket_t fd, short what, void *arg);

struct rollcall *rollcall_new(const struct fleet_services *services, const struct hostlist *names,
                              int64_t timeout_ns, rollcall_answer_fn *answered, void *arg)
{
    struct rollcall *rollcall = malloc(sizeof *rollcall);
    if (!rollcall)
        return NULL;
    *rollcall = (struct rollcall){
        .peers = services->peers,
        .names = names,
        .timeout_ns = timeout_ns,
        .answered = answered,
        .arg = arg,
        .hello = protocol_request("hello"),
        .members = calloc(names->count, sizeof(struct member)),
        .hosts = calloc(names->count, sizeof(struct roster_host)),
    };
    bool made = rollcall->hello && rollcall->members && rollcall->hosts;
    for (size_t i = 0; made && i < names->count; i++) {
        struct member *member = &rollcall->members[i];
        member->rollcall = rollcall;
        member->pause = evtimer_new(services->base, on_pause, member);
        made = member->pause != NULL;
    }
    if (made)
        return rollcall;
    rollcall_free(rollcall);
    return NULL;
}

static void set_awaited(struct member *member, bool awaited)
{
    member->rollcall->pending += (size_t)awaited - member->awaited;
    member->awaited = awaited;
}

void rollcall_cancel(struct rollcall *rollcall)
{
    for (size_t i = 0; rollcall && rollcall->members && i < rollcall->names->count; i++) {
        struct member *member = &rollcall->members[i];
        if (!member->pause)
            return;
        if (member->call)
            peer_call_cancel(member->call);
        member->call = NULL;
        evtimer_del(member->pause);
        set_awaited(member, false);
    }
}

void rollcall_free(struct rollcall *rollcall)
{
    if (!rollcall)
        return;
    rollcall_cancel(rollcall);
    for (size_t i = 0; rollcall->members && i < rollcall->names->count; i++) {
        if (!rollcall->members[i].pause)
            break;
        event_free(rollcall->members[i].pause);
        json_decref(rollcall->members[i].identity);
        json_decref(rollcall->members[i].error);
        free(rollcall->hosts[i].ports);
    }
    json_decref(rollcall->hello);
    json_decref(rollcall->instances);
    free(rollcall->members);
    free(rollcall->hosts);
    free(rollcall);
}

static void check_duplicate(struct rollcall *rollcall, size_t index)
{
    struct roster_host *host = &rollcall->hosts[index];
    const char *instance = rollcall->members[index].instance;
    if (host->answered && json_object_get(rollcall->instances, instance))
        *host = (struct roster_host){.duplicate = true, .ports = host->ports};
    else if (host->answered)
        json_object_set_new(rollcall->instances, instance, json_true());
}

static void read_hello(json_t *reply, struct member *member, struct roster_host *host,
                       struct fault *fault)
{
    const char *name = NULL;
    const char *version = NULL;
    const char *instance = NULL;
    json_t *ports = NULL;
    if (json_unpack(reply, "{ss ss ss so}", "name", &name, "version", &version, "instance",
                    &instance, "ports", &ports) != 0) {
        fault_set(fault, FAULT_PEER_INCOMPATIBLE, "This version cannot read its list of ports.");
    } else if (!port_facts_read(ports, host)) {
        fault_set(fault, FAULT_SETUP_FAILED, "The host that runs the sweep is out of memory.");
    } else {
        member->identity = json_pack("{ss ss}", "name", name, "version", version);
        member->class = host_class_from_json(json_object_get(reply, "class"));
        text_copy(member->instance, sizeof member->instance, instance);
    }
}

static void on_reply(json_t *reply, const struct fault *call_fault, void *arg)
{
    struct member *member = arg;
    struct rollcall *rollcall = member->rollcall;
    uint32_t host = (uint32_t)(member - rollcall->members);
    struct fault fault;
    member->call = NULL;
    if (!protocol_failed(reply, call_fault, &fault) && !member->identity) {
        read_hello(reply, member, &rollcall->hosts[host], &fault);
        if (rollcall->instances)
            check_duplicate(rollcall, host);
    }
    fault.side = FAULT_SIDE_REMOTE;
    member->fault = fault.code;
    json_decref(member->error);
    member->error = fault.code ? protocol_error(&fault) : NULL;
    set_awaited(member, false);
    if (fault.code != FAULT_NONE)
        rollcall_ask_later(rollcall, host);
    rollcall->answered(host, fault.code, rollcall->arg);
}

static void on_pause(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct member *member = arg;
    struct rollcall *rollcall = member->rollcall;
    member->call =
        peers_call_in_turn(rollcall->peers, rollcall->names->names[member - rollcall->members],
                           PROTOCOL_METHOD, rollcall->hello, PROTOCOL_TIMEOUT_NS, on_reply, member);
    if (member->call)
        return;
    struct fault fault = {0};
    fault_set(&fault, FAULT_SETUP_FAILED, "The host that runs the sweep is out of memory.");
    on_reply(NULL, &fault, member);
}

static void ask_after(struct member *member, int64_t pause_ns, bool awaited)
{
    struct timeval pause = clock_timeval(pause_ns);
    set_awaited(member, awaited);
    if (!member->call)
        evtimer_add(member->pause, &pause);
}

static int64_t time_asked_ns(struct member *member)
{
    int64_t now_ns = clock_now_ns();
    if (!member->first_asked_ns)
        member->first_asked_ns = now_ns;
    return now_ns - member->first_asked_ns;
}

void rollcall_ask(struct rollcall *rollcall, uint32_t host)
{
    time_asked_ns(&rollcall->members[host]);
    ask_after(&rollcall->members[host], 0, true);
}

/* The last question that is waited for comes when the time is up. */
void rollcall_ask_later(struct rollcall *rollcall, uint32_t host)
{
    struct member *member = &rollcall->members[host];
    int64_t asked_ns = time_asked_ns(member);
    int64_t left_ns =
        MIN(rollcall->timeout_ns, member->identity ? INT64_MAX : FIRST_TIMEOUT_NS) - asked_ns;
    int64_t pause_ns = MAX(asked_ns, SHORTEST_PAUSE_NS);
    if (left_ns > 0)
        pause_ns = MIN(pause_ns, MIN(left_ns, LONGEST_AWAITED_PAUSE_NS));
    else if (member->fault != FAULT_NONE)
        pause_ns = MIN(pause_ns, LONGEST_SILENT_PAUSE_NS);
    ask_after(member, pause_ns, left_ns > 0);
}

void rollcall_reset(struct rollcall *rollcall, uint32_t host)
{
    rollcall->members[host].first_asked_ns = 0;
}

size_t rollcall_pending(const struct rollcall *rollcall)
{
    return rollcall->pending;
}

const struct roster_host *rollcall_close(struct rollcall *rollcall)
{
    rollcall->instances = json_object();
    for (size_t i = 0; i < rollcall->names->count; i++)
        check_duplicate(rollcall, i);
    return rollcall->hosts;
}

json_t *rollcall_identity(const struct rollcall *rollcall, uint32_t host)
{
    return rollcall->members[host].identity;
}

struct host_class rollcall_class(const struct rollcall *rollcall, uint32_t host)
{
    return rollcall->members[host].class;
}

json_t *rollcall_error(const struct rollcall *rollcall, uint32_t host)
{
    return rollcall->members[host].error;
}

enum fault_code rollcall_fault(const struct rollcall *rollcall, uint32_t host)
{
    return rollcall->members[host].fault;
}
