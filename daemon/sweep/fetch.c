/* Bringing a link's test from a host that ran it, for callers who can reach only this one. */
#include <stdlib.h>

#include "peer/peers.h"
#include "store/sweeps.h"
#include "sweep/internal.h"

struct fetch {
    LIST_ENTRY(fetch) link;
    struct sweeps *sweeps; /* NULL once cancelled */
    uint32_t index;
    struct peer_call *call;
    store_read_fn *done;
    void *arg;
};

static void finish(struct fetch *fetch, json_t *test, const struct problem *problem)
{
    if (fetch->sweeps) {
        LIST_REMOVE(fetch, link);
        fetch->done(test, problem, fetch->arg);
    }
    free(fetch);
}

static void on_test(json_t *reply, const struct fault *call_fault, void *fetch)
{
    struct stored_test test = {0};
    struct problem problem;
    struct fault fault;
    if (!protocol_read_reply(reply, call_fault, stored_test_members, &test, &fault))
        problem_set(&problem, 502, fault_code_name(fault.code), "%s", fault.detail);
    else
        problem_set(&problem, 404, "not_found", "The host that ran the test no longer has it.");
    finish(fetch, test.document, test.document ? NULL : &problem);
    codec_clear(stored_test_members, &test);
}

static void on_link(json_t *page, const struct problem *failure, void *arg)
{
    struct fetch *fetch = arg;
    json_int_t index = -1;
    const char *host = NULL;
    const char *id = NULL;
    struct problem problem;
    if (failure || !fetch->sweeps) {
        finish(fetch, NULL, failure);
        return;
    }
    problem_set(&problem, 404, "not_found", "The sweep kept no test for a link %u.", fetch->index);
    if (json_unpack(page, "{s[{sI s{ss} ss}]}", "links", "index", &index, "from", "host", &host,
                    "test_id", &id) == 0 &&
        index == fetch->index) {
        struct stored_test test = {0};
        text_copy(test.id, sizeof test.id, id);
        json_t *body = codec_write(stored_test_members, &test);
        fetch->call = peers_call(fetch->sweeps->services.peers, host, PROTOCOL_FETCH, body,
                                 PROTOCOL_TIMEOUT_NS, on_test, fetch);
        json_decref(body);
        problem_no_memory(&problem);
    }
    if (!fetch->call)
        finish(fetch, NULL, &problem);
}

void sweeps_fetch_test(struct sweeps *sweeps, const char *id, uint32_t link, store_read_fn *done,
                       void *arg)
{
    struct fetch *fetch = malloc(sizeof *fetch);
    if (!fetch) {
        struct problem problem;
        problem_no_memory(&problem);
        done(NULL, &problem, arg);
        return;
    }
    *fetch = (struct fetch){.sweeps = sweeps, .index = link, .done = done, .arg = arg};
    LIST_INSERT_HEAD(&sweeps->fetches, fetch, link);
    store_list_links(sweeps->services.store, id, &(struct link_filter){.cursor = link, .limit = 1},
                     on_link, fetch);
}

void sweeps_cancel_fetches(struct sweeps *sweeps)
{
    struct problem problem;
    problem_set(&problem, 503, "shutting_down", "The daemon is stopping.");
    for (struct fetch *fetch = LIST_FIRST(&sweeps->fetches), *next; fetch; fetch = next) {
        next = LIST_NEXT(fetch, link);
        LIST_REMOVE(fetch, link);
        fetch->sweeps = NULL;
        fetch->done(NULL, &problem, fetch->arg);
        /* One that waits for the store is freed when that answers. */
        if (fetch->call) {
            peer_call_cancel(fetch->call);
            free(fetch);
        }
    }
}
