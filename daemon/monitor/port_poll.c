#include "monitor/port_poll.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/timer.h"
#include "host/port_list.h"
#include "peer/peers.h"
#include "sweep/protocol.h"

#define CALLS_AT_ONCE 64
#define CALL_NS (2 * NS_PER_S)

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
    struct timer timer;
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

void port_poll_read_reply(const json_t *ports, struct polled_host *host)
{
    struct port_list list;
    *host = (struct polled_host){0};
    if (port_list_from_json(ports, &list))
        host->ports = calloc(list.port_count + 1, sizeof *host->ports);
    host->answered = host->ports != NULL;
    host->has_lost_ports = list.has_lost_ports;
    for (size_t i = 0; host->answered && i < list.port_count; i++)
        if (!list.ports[i].excluded)
            host->ports[host->port_count++] = port_poll_describe(&list.ports[i]);
    port_list_clear(&list);
}

static void ask_more(struct port_poll *poll);

static void on_reply(json_t *reply, const struct fault *call_fault, void *arg)
{
    struct port_question *question = arg;
    struct port_poll *poll = question->poll;
    struct hello hello = {0};
    struct fault fault;
    question->call = NULL;
    poll->open--;
    if (protocol_read_reply(reply, call_fault, hello_members, &hello, &fault))
        port_poll_read_reply(hello.ports, &poll->hosts[question->host]);
    codec_clear(hello_members, &hello);
    ask_more(poll);
}

static void ask_more(struct port_poll *poll)
{
    json_t *body = codec_write(hello_order_members, &(struct hello_order){.brief = true});
    for (size_t i = 0; body && i < CALLS_AT_ONCE && poll->asked < poll->count; i++) {
        struct port_question *question = &poll->questions[i];
        if (question->call)
            continue;
        *question = (struct port_question){.poll = poll, .host = poll->asked++};
        question->call = peers_call(poll->peers, poll->names[question->host], PROTOCOL_HELLO, body,
                                    CALL_NS, on_reply, question);
        poll->open += question->call != NULL;
    }
    json_decref(body);
    if (!poll->open)
        timer_trigger(&poll->timer);
}

static void stop(struct port_poll *poll)
{
    timer_stop(&poll->timer);
    for (size_t i = 0; i < CALLS_AT_ONCE; i++)
        if (poll->questions[i].call) {
            peer_call_cancel(poll->questions[i].call);
            poll->questions[i].call = NULL;
        }
}

static void on_timer(void *arg)
{
    struct port_poll *poll = arg;
    stop(poll);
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
                               .done = done,
                               .arg = arg};
    if (!poll->hosts) {
        port_poll_free(poll);
        return NULL;
    }
    timer_init(&poll->timer, services->base, on_timer, poll);
    timer_start(&poll->timer, span_ns);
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
    stop(poll);
    for (size_t i = 0; i < poll->asked; i++)
        free(poll->hosts[i].ports);
    free(poll->hosts);
    free(poll);
}
