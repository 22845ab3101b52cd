/* A repeat runs what an earlier sweep did not pass: its failed and untested links, and its suspect
 * ports. */
#include <stdlib.h>

#include "store/sweeps.h"
#include "sweep/internal.h"

#define MAX_REPEATED_TESTS 1000000
/* Damage is put down to a port only when it comes with several partners. */
#define SUSPECT_PARTNERS 3

/* Links that were never reached, never stored, dropped or left out have no rows, and a repeat would
 * pass without them. */
static void take_earlier(struct sweep *sweep, const struct stored_sweep *earlier)
{
    struct problem problem;
    if (sweeps_find(sweep->sweeps, earlier->id))
        sweep_fail(sweep, "invalid_field", "failed_links_of: that sweep is still running.",
                   "Wait for it to end.");
    else if (!earlier->completed || earlier->warnings.links_not_stored || earlier->unpassed_dropped)
        sweep_fail(sweep, "invalid_field",
                   "failed_links_of: that sweep was cut short, or the history lacks some of its "
                   "links.",
                   "Give its id as resume, which runs what is missing.");
    else if (earlier->summary.not_repeated > 0)
        sweep_fail(
            sweep, "invalid_field",
            "failed_links_of: that sweep is a repeat that left out a rail which was gone.",
            "Give its id as resume once the rail is back, or repeat the sweep that it repeated.");
    else if (!sweep->resumed.id[0] &&
             !sweep_request_inherit(&sweep->request, earlier, sweep->config, &problem))
        sweep_fail_with(sweep, &problem);
}

static void on_earlier(json_t *document, const struct problem *failure, void *arg)
{
    struct sweep *sweep = arg;
    if (sweep_take_stored(sweep, document, failure, &sweep->earlier))
        take_earlier(sweep, &sweep->earlier);
    sweep_end_wait(sweep);
}

void repeat_load_earlier(struct sweep *sweep)
{
    sweep->waiting = sweep->request.fields.failed_links_of[0] != '\0';
    if (sweep->waiting)
        store_get_sweep(sweep->sweeps->services.store, sweep->request.fields.failed_links_of,
                        on_earlier, sweep);
}

static void on_unpassed(json_t *ends, const struct problem *failure, void *arg)
{
    struct sweep *sweep = arg;
    sweep->unpassed = json_incref(ends);
    if (failure)
        sweep_fail_with(sweep, failure);
    else if (json_array_size(ends) / 2 * (size_t)sweep->request.fields.repeat > MAX_REPEATED_TESTS)
        sweep_fail(sweep, "limit_exceeded", "Over a million tests would have to be repeated.",
                   "Give its id as resume for the untested links, or run the whole sweep again.");
    sweep_end_wait(sweep);
}

void repeat_load_unpassed(struct sweep *sweep)
{
    sweep->waiting = sweep->earlier.id[0] != '\0';
    if (sweep->waiting)
        store_get_unpassed(sweep->sweeps->services.store, sweep->request.fields.failed_links_of,
                           MAX_REPEATED_TESTS + 1, on_unpassed, sweep);
}

struct listing {
    struct sweep *sweep;
    size_t capacity;
    uint32_t *tests; /* by port */
    bool out_of_memory;
};

static void list_test(struct listing *listing, uint32_t from, uint32_t to)
{
    struct sweep *sweep = listing->sweep;
    size_t *count = &sweep->request.spec.schedule.only_count;
    struct pair *only = link_grow(sweep->only, *count, &listing->capacity, sizeof *only);
    listing->out_of_memory |= !only;
    if (!only)
        return;
    sweep->only = only;
    only[(*count)++] = (struct pair){{from, to}};
    listing->tests[from]++;
    listing->tests[to]++;
}

/* In an incast or outcast every test has the target at one end. */
static void list_suspect_port(struct listing *listing, uint32_t port)
{
    const struct port_matrix *matrix = &listing->sweep->matrix;
    const struct pattern_spec *pattern = &listing->sweep->request.spec.schedule.pattern;
    uint32_t host = port_matrix_host_of(matrix, port);
    bool shared = pattern_is_shared(pattern->kind);
    bool starts = !shared || (pattern->kind == PATTERN_INCAST) != (host == pattern->target);
    if (pattern->kind == PATTERN_LOOPBACK) {
        list_test(listing, port, port);
        return;
    }
    for (uint32_t i = 1; i < matrix->host_count && listing->tests[port] < SUSPECT_PARTNERS; i++) {
        uint32_t other = (host + i) % matrix->host_count;
        uint32_t partner = port_matrix_port(matrix, other, port_matrix_rail_of(matrix, port));
        if (matrix->slots[partner].state == SLOT_ACTIVE && !pattern_is_bystander(pattern, other) &&
            (!shared || host == pattern->target || other == pattern->target))
            list_test(listing, starts ? port : partner, starts ? partner : port);
    }
}

/* It was named for ports that it lacked. */
static void list_suspect_host(struct listing *listing, const char *name)
{
    const struct port_matrix *matrix = &listing->sweep->matrix;
    int host = hostlist_find(&listing->sweep->request.hosts, name);
    for (uint32_t rail = 0; host >= 0 && rail < matrix->rail_count; rail++) {
        uint32_t port = port_matrix_port(matrix, (uint32_t)host, rail);
        if (matrix->slots[port].state != SLOT_EMPTY && listing->tests[port] == 0)
            list_suspect_port(listing, port);
    }
}

/* A port may be named for its counters or its settings, though all its links passed. */
static void list_suspect(struct listing *listing, const struct stored_suspect *suspect)
{
    const struct sweep *sweep = listing->sweep;
    bool damaged = suspect->reason == REASON_DAMAGE_COUNTERS;
    for (size_t i = 0; suspect->scope == STORED_PORTS && i < suspect->endpoint_count; i++) {
        const struct stored_endpoint *endpoint = &suspect->endpoints[i];
        uint32_t port = stored_port_by_name(endpoint, &sweep->request.hosts, &sweep->matrix);
        if (!endpoint->rail[0])
            list_suspect_host(listing, endpoint->host);
        else if (port == PORT_MATRIX_NO_PORT)
            listing->sweep->unplaced++;
        else if (listing->tests[port] == 0 || damaged)
            list_suspect_port(listing, port);
    }
}

/* A switch or an uplink may have been named for flows of its own, though every link passed. Returns
 * whether the suspect is one. */
static bool list_fabric_suspect(struct listing *listing, const struct stored_suspect *suspect)
{
    const struct sweep *sweep = listing->sweep;
    uint32_t ends[2];
    if (suspect->scope != STORED_FABRIC || suspect->endpoint_count < 2)
        return false;
    for (int end = 0; end < 2; end++)
        ends[end] =
            stored_port_by_name(&suspect->endpoints[end], &sweep->request.hosts, &sweep->matrix);
    if (ends[0] == PORT_MATRIX_NO_PORT || ends[1] == PORT_MATRIX_NO_PORT)
        listing->sweep->unplaced++;
    else if (listing->tests[ends[0]] == 0 || listing->tests[ends[1]] == 0)
        list_test(listing, ends[0], ends[1]);
    return true;
}

static void list_unpassed(struct listing *listing)
{
    struct sweep *sweep = listing->sweep;
    for (size_t i = 0; i < json_array_size(sweep->unpassed); i += 2) {
        uint32_t ends[2];
        for (size_t end = 0; end < 2; end++)
            ends[end] = stored_port_by_index(
                &sweep->earlier,
                (uint32_t)json_integer_value(json_array_get(sweep->unpassed, i + end)),
                &sweep->matrix);
        if (ends[0] == PORT_MATRIX_NO_PORT || ends[1] == PORT_MATRIX_NO_PORT)
            sweep->unplaced++;
        else
            list_test(listing, ends[0], ends[1]);
    }
    json_array_clear(sweep->unpassed);
}

bool repeat_list_tests(struct sweep *sweep)
{
    struct listing listing = {
        .sweep = sweep, .tests = calloc(port_matrix_size(&sweep->matrix) + 1, sizeof(uint32_t))};
    sweep->only = link_grow(NULL, 0, &listing.capacity, sizeof *sweep->only);
    if (listing.tests && sweep->only)
        list_unpassed(&listing);
    bool names_fabric = false;
    for (size_t i = 0; listing.tests && sweep->only && i < sweep->earlier.suspect_count; i++) {
        list_suspect(&listing, &sweep->earlier.suspects[i]);
        names_fabric |= list_fabric_suspect(&listing, &sweep->earlier.suspects[i]);
    }
    sweep->request.spec.covers_uplinks = names_fabric;
    sweep->request.spec.schedule.only = sweep->only;
    bool listed = listing.tests && sweep->only && !listing.out_of_memory;
    free(listing.tests);
    return listed;
}
