#include "monitor/port_poll.h"

#include <event2/event.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/offload.h"
#include "base/text.h"
#include "host/port_list.h"
#include "peer/peers.h"

#define METHOD "ports"
#define CALLS_AT_ONCE 64
#define CALL_NS (2 * NS_PER_S)

/* Answering. */

struct port_answer {
    struct job job;
    struct peer_request *caller;
    struct known_ports *known;
    const struct config *config;
    json_t *reply;
};

static void read_own_ports(struct job *job)
{
    struct port_answer *answer = CONTAINER_OF(job, struct port_answer, job);
    answer->reply = known_ports_list(answer->known, answer->config, 0);
}

static void send_answer(struct job *job)
{
    struct port_answer *answer = CONTAINER_OF(job, struct port_answer, job);
    peer_request_reply(answer->caller, answer->reply ? answer->reply : json_object());
    config_unref(answer->config);
    free(answer);
}

static void serve(struct peer_request *caller, json_t *body, void *arg)
{
    (void)body;
    const struct port_poll_services *services = arg;
    struct port_answer *answer = malloc(sizeof *answer);
    if (!answer) {
        peer_request_reply(caller, json_object());
        return;
    }
    *answer = (struct port_answer){
        .caller = caller, .known = services->known, .config = config_ref(services->runs->config)};
    offload_submit(services->offload, &answer->job, read_own_ports, send_answer);
}

void port_poll_serve(struct port_poll_services *services)
{
    peers_serve(services->runs->peers, METHOD, serve, services);
}

/* Asking. */

struct port_question {
    struct port_poll *poll;
    struct peer_call *call; /* NULL when this one is free */
    size_t host;
};

struct port_poll {
    struct peers *peers;
    const char *const *names;
    struct polled_host *hosts;
    size_t count;
    size_t asked;
    size_t open;
    struct port_question questions[CALLS_AT_ONCE];
    struct event *timer;
    void (*done)(void *arg);
    void *arg;
};

struct polled_port port_poll_describe(const struct port *port)
{
    /* On a port without an interface the subnet is a guess, and no route shows whether other hosts
     * share it. */
    bool guessed = port->rail_source == RAIL_SOURCE_SUBNET && !port->routes_known;
    struct polled_port polled = {
        .rail_index = port->rail_index,
        .by_index = guessed || port->rail_source == RAIL_SOURCE_PCI_ORDER,
        .in_use = port->use == PORT_HAS_BEEN_UP,
    };
    text_copy(polled.rail, sizeof polled.rail, port->rail);
    return polled;
}

void port_poll_read_reply(const json_t *reply, struct polled_host *host)
{
    struct port_list list;
    *host = (struct polled_host){0};
    if (port_list_from_json(reply, &list))
        host->ports = calloc(list.port_count + 1, sizeof *host->ports);
    host->answered = host->ports != NULL;
    host->has_lost_ports = list.has_lost_ports;
    for (size_t i = 0; host->answered && i < list.port_count; i++)
        if (!list.ports[i].excluded)
            host->ports[host->port_count++] = port_poll_describe(&list.ports[i]);
    port_list_clear(&list);
}

static void ask_more(struct port_poll *poll);

static void on_reply(json_t *reply, const struct fault *fault, void *arg)
{
    (void)fault;
    struct port_question *question = arg;
    struct port_poll *poll = question->poll;
    question->call = NULL;
    poll->open--;
    port_poll_read_reply(reply, &poll->hosts[question->host]);
    ask_more(poll);
}

static void ask_more(struct port_poll *poll)
{
    json_t *body = json_object();
    for (size_t i = 0; body && i < CALLS_AT_ONCE && poll->asked < poll->count; i++) {
        struct port_question *question = &poll->questions[i];
        if (question->call)
            continue;
        *question = (struct port_question){.poll = poll, .host = poll->asked++};
        question->call = peers_call(poll->peers, poll->names[question->host], METHOD, body, CALL_NS,
                                    on_reply, question);
        poll->open += question->call != NULL;
    }
    json_decref(body);
    if (!poll->open)
        event_active(poll->timer, EV_TIMEOUT, 0);
}

static void cancel_calls(struct port_poll *poll)
{
    for (size_t i = 0; i < CALLS_AT_ONCE; i++)
        if (poll->questions[i].call) {
            peer_call_cancel(poll->questions[i].call);
            poll->questions[i].call = NULL;
        }
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    struct port_poll *poll = arg;
    cancel_calls(poll);
    evtimer_del(poll->timer);
    poll->done(poll->arg);
}

struct port_poll *port_poll_start(const struct run_test_services *services,
                                  const char *const *names, size_t count, int64_t span_ns,
                                  void (*done)(void *arg), void *arg)
{
    struct port_poll *poll = malloc(sizeof *poll);
    if (!poll)
        return NULL;
    *poll = (struct port_poll){.peers = services->peers,
                               .names = names,
                               .hosts = calloc(count + 1, sizeof *poll->hosts),
                               .count = count,
                               .timer = evtimer_new(services->base, on_timer, poll),
                               .done = done,
                               .arg = arg};
    if (!poll->hosts || !poll->timer) {
        port_poll_free(poll);
        return NULL;
    }
    struct timeval span = clock_timeval(span_ns);
    evtimer_add(poll->timer, &span);
    ask_more(poll);
    return poll;
}

const struct polled_host *port_poll_hosts(const struct port_poll *poll)
{
    return poll->hosts;
}

void port_poll_free(struct port_poll *poll)
{
    if (!poll)
        return;
    cancel_calls(poll);
    for (size_t i = 0; i < poll->asked; i++)
        free(poll->hosts[i].ports);
    if (poll->timer)
        event_free(poll->timer);
    free(poll->hosts);
    free(poll);
}
