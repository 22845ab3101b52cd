#include "sweep/discovery.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/timer.h"
#include "peer/peers.h"
#include "sweep/port_facts.h"

/* A host that has never answered is far likelier dead than restarting. */
#define FIRST_TIMEOUT_NS (3 * NS_PER_S)
#define SHORTEST_PAUSE_NS (100 * NS_PER_MS)
#define LONGEST_AWAITED_PAUSE_NS (5 * NS_PER_S)
#define LONGEST_SILENT_PAUSE_NS (30 * NS_PER_S)

struct member {
    struct discovery *discovery;
    struct peer_call *call;
    struct timer pause;
    int64_t first_asked_ns; /* or 0 */
    bool awaited;
    bool known;         /* it has answered, with */
    struct hello hello; /* this, less its ports */
    struct fault fault; /* of the last call */
};

struct discovery {
    struct peers *peers;
    const struct hostlist *names;
    int64_t timeout_ns;
    discovery_answer_fn *answered;
    void *arg;
    size_t pending;
    json_t *body;
    json_t *instances; /* NULL until it is closed */
    struct member *members;
    struct port_matrix_host *hosts;
};

static void on_pause(void *arg);

struct discovery *discovery_new(const struct sweep_services *services, const struct hostlist *names,
                                int64_t timeout_ns, discovery_answer_fn *answered, void *arg)
{
    struct discovery *discovery = malloc(sizeof *discovery);
    if (!discovery)
        return NULL;
    *discovery = (struct discovery){
        .peers = services->peers,
        .names = names,
        .timeout_ns = timeout_ns,
        .answered = answered,
        .arg = arg,
        .body = json_object(),
        .members = calloc(names->count, sizeof(struct member)),
        .hosts = calloc(names->count, sizeof(struct port_matrix_host)),
    };
    bool made = discovery->body && discovery->members && discovery->hosts;
    for (size_t i = 0; made && i < names->count; i++) {
        struct member *member = &discovery->members[i];
        member->discovery = discovery;
        timer_init(&member->pause, services->base, on_pause, member);
    }
    if (made)
        return discovery;
    discovery_free(discovery);
    return NULL;
}

void discovery_want_details(struct discovery *discovery)
{
    json_object_update_new(
        discovery->body, codec_write(hello_order_members, &(struct hello_order){.detailed = true}));
}

static void set_awaited(struct member *member, bool awaited)
{
    member->discovery->pending += (size_t)awaited - member->awaited;
    member->awaited = awaited;
}

void discovery_cancel(struct discovery *discovery)
{
    for (size_t i = 0; discovery && i < discovery->names->count; i++) {
        struct member *member = &discovery->members[i];
        if (member->call)
            peer_call_cancel(member->call);
        member->call = NULL;
        timer_stop(&member->pause);
        set_awaited(member, false);
    }
}

void discovery_free(struct discovery *discovery)
{
    if (!discovery)
        return;
    bool made = discovery->body && discovery->members && discovery->hosts;
    discovery_cancel(made ? discovery : NULL);
    for (size_t i = 0; made && i < discovery->names->count; i++) {
        free(discovery->hosts[i].ports);
        json_decref(discovery->members[i].hello.details);
    }
    json_decref(discovery->body);
    json_decref(discovery->instances);
    free(discovery->members);
    free(discovery->hosts);
    free(discovery);
}

static void check_duplicate(struct discovery *discovery, size_t index)
{
    struct port_matrix_host *host = &discovery->hosts[index];
    const char *instance = discovery->members[index].hello.instance;
    if (!discovery->members[index].known)
        return;
    if (json_object_get(discovery->instances, instance))
        *host = (struct port_matrix_host){.duplicate = true, .ports = host->ports};
    else
        json_object_set_new(discovery->instances, instance, json_true());
}

static void take_first_hello(struct discovery *discovery, uint32_t host, const struct hello *hello)
{
    struct member *member = &discovery->members[host];
    if (!port_facts_read(hello->ports, &discovery->hosts[host])) {
        fault_set(&member->fault, FAULT_PEER_INCOMPATIBLE,
                  "This version cannot read its list of ports.");
        return;
    }
    member->known = true;
    member->hello = *hello;
    member->hello.ports = NULL;
    json_incref(hello->details);
    discovery->hosts[host].late = discovery->instances != NULL;
    if (discovery->instances)
        check_duplicate(discovery, host);
}

static void on_reply(json_t *reply, const struct fault *call_fault, void *arg)
{
    struct member *member = arg;
    struct discovery *discovery = member->discovery;
    uint32_t host = (uint32_t)(member - discovery->members);
    struct hello hello = {0};
    member->call = NULL;
    if (protocol_read_reply(reply, call_fault, hello_members, &hello, &member->fault) &&
        !member->known)
        take_first_hello(discovery, host, &hello);
    codec_clear(hello_members, &hello);
    member->fault.side = FAULT_SIDE_REMOTE;
    set_awaited(member, false);
    if (member->fault.code != FAULT_NONE)
        discovery_ask_later(discovery, host);
    discovery->answered(host, member->fault.code, discovery->arg);
}

static void on_pause(void *arg)
{
    struct member *member = arg;
    struct discovery *discovery = member->discovery;
    member->call =
        peers_call_in_turn(discovery->peers, discovery->names->names[member - discovery->members],
                           PROTOCOL_HELLO, discovery->body, PROTOCOL_TIMEOUT_NS, on_reply, member);
    if (member->call)
        return;
    struct fault fault = {0};
    fault_set(&fault, FAULT_SETUP_FAILED, "The host that runs the sweep is out of memory.");
    on_reply(NULL, &fault, member);
}

static void ask_after(struct member *member, int64_t pause_ns, bool awaited)
{
    set_awaited(member, awaited);
    if (!member->call)
        timer_start(&member->pause, pause_ns);
}

static int64_t time_asked_ns(struct member *member)
{
    int64_t now_ns = clock_now_ns();
    if (!member->first_asked_ns)
        member->first_asked_ns = now_ns;
    return now_ns - member->first_asked_ns;
}

void discovery_ask(struct discovery *discovery, uint32_t host)
{
    time_asked_ns(&discovery->members[host]);
    ask_after(&discovery->members[host], 0, true);
}

/* The last call that is waited for is made just as the host's timeout ends. */
void discovery_ask_later(struct discovery *discovery, uint32_t host)
{
    struct member *member = &discovery->members[host];
    int64_t asked_ns = time_asked_ns(member);
    int64_t left_ns =
        MIN(discovery->timeout_ns, member->known ? INT64_MAX : FIRST_TIMEOUT_NS) - asked_ns;
    int64_t pause_ns = MAX(asked_ns, SHORTEST_PAUSE_NS);
    if (left_ns > 0)
        pause_ns = MIN(pause_ns, MIN(left_ns, LONGEST_AWAITED_PAUSE_NS));
    else if (member->fault.code != FAULT_NONE)
        pause_ns = MIN(pause_ns, LONGEST_SILENT_PAUSE_NS);
    ask_after(member, pause_ns, left_ns > 0);
}

void discovery_reset(struct discovery *discovery, uint32_t host)
{
    discovery->members[host].first_asked_ns = 0;
}

size_t discovery_pending(const struct discovery *discovery)
{
    return discovery->pending;
}

const struct port_matrix_host *discovery_close(struct discovery *discovery)
{
    discovery->instances = json_object();
    for (size_t i = 0; i < discovery->names->count; i++)
        check_duplicate(discovery, i);
    return discovery->hosts;
}

const struct hello *discovery_hello(const struct discovery *discovery, uint32_t host)
{
    return discovery->members[host].known ? &discovery->members[host].hello : NULL;
}

bool discovery_awaits_device(const struct discovery *discovery, uint32_t host)
{
    return discovery && discovery->members[host].known && !discovery->hosts[host].answered &&
           !discovery->hosts[host].duplicate;
}

const struct fault *discovery_fault(const struct discovery *discovery, uint32_t host)
{
    return &discovery->members[host].fault;
}
