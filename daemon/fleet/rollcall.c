#include "fleet/rollcall.h"

#include <stdlib.h>

#include "base/text.h"
#include "fleet/port_facts.h"
#include "fleet/protocol.h"
#include "peer/peers.h"

struct member {
    struct rollcall *rollcall;
    struct peer_call *call;
    char instance[64];
    json_t *identity;
    struct host_class class;
    json_t *error;
    enum fault_code fault;
};

struct rollcall {
    struct peers *peers;
    const struct hostlist *names;
    rollcall_answer_fn *answered;
    void *arg;
    size_t pending;
    struct member *members;
    struct roster_host *hosts;
};

struct rollcall *rollcall_new(struct peers *peers, const struct hostlist *names,
                              rollcall_answer_fn *answered, void *arg)
{
    struct rollcall *rollcall = malloc(sizeof *rollcall);
    if (!rollcall)
        return NULL;
    *rollcall = (struct rollcall){
        .peers = peers,
        .names = names,
        .answered = answered,
        .arg = arg,
        .members = calloc(names->count, sizeof(struct member)),
        .hosts = calloc(names->count, sizeof(struct roster_host)),
    };
    if (rollcall->members && rollcall->hosts)
        return rollcall;
    free(rollcall->members);
    free(rollcall->hosts);
    free(rollcall);
    return NULL;
}

void rollcall_cancel(struct rollcall *rollcall)
{
    for (size_t i = 0; rollcall && i < rollcall->names->count; i++) {
        if (rollcall->members[i].call) {
            peer_call_cancel(rollcall->members[i].call);
            rollcall->members[i].call = NULL;
            rollcall->pending--;
        }
    }
}

void rollcall_free(struct rollcall *rollcall)
{
    if (!rollcall)
        return;
    rollcall_cancel(rollcall);
    for (size_t i = 0; i < rollcall->names->count; i++) {
        json_decref(rollcall->members[i].identity);
        json_decref(rollcall->members[i].error);
        free(rollcall->hosts[i].ports);
    }
    free(rollcall->members);
    free(rollcall->hosts);
    free(rollcall);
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
    rollcall->pending--;
    if (!protocol_failed(reply, call_fault, &fault) && !rollcall->hosts[host].answered)
        read_hello(reply, member, &rollcall->hosts[host], &fault);
    fault.side = FAULT_SIDE_REMOTE;
    member->fault = fault.code;
    json_decref(member->error);
    member->error = fault.code ? protocol_error(&fault) : NULL;
    rollcall->answered(host, fault.code, rollcall->arg);
}

bool rollcall_ask(struct rollcall *rollcall, uint32_t host)
{
    struct member *member = &rollcall->members[host];
    if (member->call)
        return true;
    json_t *body = protocol_request("hello");
    member->rollcall = rollcall;
    member->call = peers_call(rollcall->peers, rollcall->names->names[host], PROTOCOL_METHOD, body,
                              PROTOCOL_TIMEOUT_NS, on_reply, member);
    json_decref(body);
    rollcall->pending += member->call != NULL;
    return member->call != NULL;
}

size_t rollcall_pending(const struct rollcall *rollcall)
{
    return rollcall->pending;
}

const struct roster_host *rollcall_close(struct rollcall *rollcall)
{
    json_t *seen = json_object();
    for (size_t i = 0; i < rollcall->names->count; i++) {
        struct roster_host *host = &rollcall->hosts[i];
        if (host->answered && json_object_get(seen, rollcall->members[i].instance))
            *host = (struct roster_host){.duplicate = true, .ports = host->ports};
        else if (host->answered)
            json_object_set_new(seen, rollcall->members[i].instance, json_true());
    }
    json_decref(seen);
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
