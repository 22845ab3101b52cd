#include "sweep/schedule.h"

#include <stdlib.h>

/* A busy port is left alone for this many rounds, and this many times longer each time. */
#define BUSY_ROUNDS 4
/* Bounds the work of one round. */
#define MAX_SKIPS 8192
/* A sweep with more is refused, so counting need not go on. */
#define MAX_COUNTED_TRIALS (2 * (uint64_t)SWEEP_MAX_LINKS)

struct port_state {
    uint8_t out; /* the reason, once it is given up */
    bool worked;
    uint8_t failure_count; /* since it last worked */
    uint32_t failed_with[2];
    uint64_t taken_in; /* these two are numbers of rounds */
    uint64_t busy_until;
    uint64_t busy_rounds; /* its latest pause, since it last worked */
};

struct schedule {
    struct schedule_spec spec;
    const struct port_matrix *matrix;
    struct pattern *pattern;
    schedule_skip_fn *skip;
    schedule_need_fn *need;
    void *arg;
    struct host_health *health;
    struct port_state *ports;
    uint64_t trial_count;
    uint64_t *rail_pair_trials;
    uint64_t round_count;
    uint64_t rounds_made;

    /* A step is a round of the pattern with one way to pair the rails. A slot is one of its pairs
     * on one rail. */
    uint64_t step;
    uint64_t step_count;
    size_t slot;
    struct pair *pairs;

    struct round queue; /* put off, or listed */
    bool blocked;       /* all that is in it needs a host that is lost or in doubt */
};

static uint32_t shift_count(const struct schedule *schedule)
{
    return schedule->spec.cross_rails ? schedule->matrix->rail_count : 1;
}

/* The senders of an incast are never split. */
static size_t slots_per_round(const struct schedule *schedule, size_t pair_count)
{
    size_t limit = schedule->spec.max_concurrent;
    if (limit == 0)
        return pair_count * schedule->matrix->rail_count;
    if (pattern_is_shared(schedule->spec.pattern.kind))
        return limit < pair_count ? pair_count : limit - limit % pair_count;
    return limit;
}

static bool is_planned(const struct schedule *schedule, struct pair ports)
{
    const struct slot *slots = schedule->matrix->slots;
    return slots[ports.ends[0]].state != SLOT_EMPTY && slots[ports.ends[1]].state != SLOT_EMPTY;
}

/* `from` and `to` have a bit for each rail that a host is on. */
static void count_pair(struct schedule *schedule, uint64_t from, uint64_t to)
{
    for (; from; from &= from - 1) {
        uint32_t rail = (uint32_t)__builtin_ctzll(from);
        uint64_t *rail_pairs =
            &schedule->rail_pair_trials[(size_t)rail * schedule->matrix->rail_count];
        for (uint64_t left = schedule->spec.cross_rails ? to : to & UINT64_C(1) << rail; left;
             left &= left - 1) {
            rail_pairs[__builtin_ctzll(left)] += schedule->spec.repeat;
            schedule->trial_count += schedule->spec.repeat;
        }
    }
}

static bool count_pattern(struct schedule *schedule)
{
    const struct port_matrix *matrix = schedule->matrix;
    uint64_t *rails = calloc(matrix->host_count, sizeof *rails);
    if (!rails)
        return false;
    for (uint32_t port = 0; port < port_matrix_size(matrix); port++)
        if (matrix->slots[port].state != SLOT_EMPTY)
            rails[port_matrix_host_of(matrix, port)] |= UINT64_C(1)
                                                        << port_matrix_rail_of(matrix, port);
    uint32_t rounds = matrix->rail_count ? pattern_round_count(schedule->pattern) : 0;
    for (uint32_t round = 0; round < rounds; round++) {
        size_t count = pattern_round(schedule->pattern, round, schedule->pairs);
        size_t at_once = slots_per_round(schedule, count);
        schedule->round_count += (count * matrix->rail_count + at_once - 1) / at_once;
        for (size_t i = 0; i < count && schedule->trial_count <= MAX_COUNTED_TRIALS; i++)
            if (!pattern_is_bystander(&schedule->spec.pattern, schedule->pairs[i].ends[0]))
                count_pair(schedule, rails[schedule->pairs[i].ends[0]],
                           rails[schedule->pairs[i].ends[1]]);
    }
    schedule->step_count = (uint64_t)rounds * shift_count(schedule) * schedule->spec.repeat;
    schedule->round_count *= (uint64_t)shift_count(schedule) * schedule->spec.repeat;
    free(rails);
    return true;
}

static bool enqueue(struct schedule *schedule, struct link_trial trial)
{
    struct round *queue = &schedule->queue;
    struct link_trial *trials =
        link_grow(queue->trials, queue->count, &queue->capacity, sizeof trial);
    if (!trials)
        return false;
    queue->trials = trials;
    trials[queue->count++] = trial;
    return true;
}

static bool is_shared(const struct schedule *schedule, uint32_t port)
{
    return pattern_is_shared(schedule->spec.pattern.kind) &&
           port_matrix_host_of(schedule->matrix, port) == schedule->spec.pattern.target;
}

/* The busiest port sets the number of rounds. */
static bool enqueue_listed(struct schedule *schedule)
{
    const struct schedule_spec *spec = &schedule->spec;
    uint32_t *loads = calloc(port_matrix_size(schedule->matrix) + 1, sizeof *loads);
    bool queued = loads != NULL;
    for (size_t i = 0; queued && i < spec->only_count * spec->repeat; i++) {
        struct pair ports = spec->only[i % spec->only_count];
        queued =
            enqueue(schedule, (struct link_trial){.ports = ports, .subject = PORT_MATRIX_NO_PORT});
        schedule->rail_pair_trials[port_matrix_rail_pair(schedule->matrix, ports.ends[0],
                                                         ports.ends[1])]++;
        for (int end = 0; end < (ports.ends[0] == ports.ends[1] ? 1 : 2); end++)
            if (!is_shared(schedule, ports.ends[end]) &&
                ++loads[ports.ends[end]] > schedule->round_count)
                schedule->round_count++;
    }
    schedule->trial_count = schedule->queue.count;
    free(loads);
    return queued;
}

/* A ring, so that one bad peer does not spoil every figure. */
static bool enqueue_known_good(struct schedule *schedule, uint32_t rail)
{
    const struct port_matrix *matrix = schedule->matrix;
    uint32_t peers[LINK_KNOWN_GOOD_PEERS];
    uint32_t count = 0;
    for (uint32_t host = schedule->spec.pattern.first_peer;
         host < matrix->host_count && count < LINK_KNOWN_GOOD_PEERS; host++)
        if (matrix->slots[port_matrix_port(matrix, host, rail)].state == SLOT_ACTIVE)
            peers[count++] = port_matrix_port(matrix, host, rail);
    uint32_t pairs = count > 2 ? count : count / 2;
    for (uint32_t i = 0; i < pairs; i++)
        if (!enqueue(schedule, (struct link_trial){.ports = {{peers[i], peers[(i + 1) % count]}},
                                                   .subject = PORT_MATRIX_NO_PORT,
                                                   .known_good = true}))
            return false;
    return true;
}

static void count_collective(struct schedule *schedule)
{
    const struct port_matrix *matrix = schedule->matrix;
    bool is_ring = schedule->spec.pattern.kind != PATTERN_ALL_TO_ALL;
    for (uint32_t rail = 0; rail < matrix->rail_count; rail++) {
        uint64_t ports = 0;
        for (uint32_t host = 0; host < matrix->host_count; host++)
            ports += matrix->slots[port_matrix_port(matrix, host, rail)].state != SLOT_EMPTY;
        uint64_t links = ports < 2 ? 0 : ports * (is_ring ? 1 : ports - 1) * schedule->spec.repeat;
        schedule->rail_pair_trials[port_matrix_rail_pair(matrix, rail, rail)] = links;
        schedule->trial_count += links;
    }
    schedule->round_count = schedule->step_count =
        schedule->trial_count ? schedule->spec.repeat : 0;
}

static bool plan(struct schedule *schedule)
{
    if (schedule->spec.collective) {
        count_collective(schedule);
        return true;
    }
    bool planned = schedule->spec.only ? enqueue_listed(schedule) : count_pattern(schedule);
    bool known_good_pairs = schedule->spec.known_good_pairs && schedule->trial_count > 0;
    for (uint32_t rail = 0; planned && known_good_pairs && rail < schedule->matrix->rail_count;
         rail++)
        planned = enqueue_known_good(schedule, rail);
    return planned;
}

struct schedule *schedule_new(const struct schedule_spec *spec, const struct port_matrix *matrix,
                              schedule_skip_fn *skip, schedule_need_fn *need, void *arg)
{
    struct schedule *schedule = malloc(sizeof *schedule);
    if (!schedule)
        return NULL;
    *schedule = (struct schedule){
        .spec = *spec,
        .matrix = matrix,
        .pattern = pattern_new(&spec->pattern),
        .skip = skip,
        .need = need,
        .rail_pair_trials = calloc(port_matrix_rail_pair_count(matrix) + 1, sizeof(uint64_t)),
        .arg = arg,
        .health = host_health_new(matrix->host_count),
        .ports = calloc(port_matrix_size(matrix) + 1, sizeof(struct port_state)),
        .pairs = calloc(matrix->host_count, sizeof(struct pair)),
    };
    if (!schedule->pattern || !schedule->health || !schedule->ports || !schedule->pairs ||
        !schedule->rail_pair_trials || !plan(schedule)) {
        schedule_free(schedule);
        return NULL;
    }
    return schedule;
}

void schedule_free(struct schedule *schedule)
{
    if (!schedule)
        return;
    pattern_free(schedule->pattern);
    host_health_free(schedule->health);
    free(schedule->ports);
    free(schedule->pairs);
    free(schedule->rail_pair_trials);
    free(schedule->queue.trials);
    free(schedule);
}

uint64_t schedule_trial_count(const struct schedule *schedule)
{
    return schedule->trial_count;
}

uint64_t schedule_trial_count_on(const struct schedule *schedule, uint32_t rail_pair)
{
    return schedule->rail_pair_trials[rail_pair];
}

uint64_t schedule_round_count(const struct schedule *schedule)
{
    return schedule->round_count;
}

const struct pattern *schedule_pattern(const struct schedule *schedule)
{
    return schedule->pattern;
}

bool schedule_in_pattern(const struct schedule *schedule)
{
    return schedule->step < schedule->step_count;
}

static uint32_t host_of(const struct schedule *schedule, uint32_t port)
{
    return port_matrix_host_of(schedule->matrix, port);
}

static enum fault_code loss_of_host(const struct schedule *schedule, uint32_t port)
{
    return host_health_fault(schedule->health, host_of(schedule, port));
}

static bool is_absent(const struct schedule *schedule, uint32_t port)
{
    return loss_of_host(schedule, port) ||
           host_health_in_doubt(schedule->health, host_of(schedule, port));
}

static bool needs_absent_host(const struct schedule *schedule, struct pair ports)
{
    return is_absent(schedule, ports.ends[0]) || is_absent(schedule, ports.ends[1]);
}

/* Why the port will never run another trial of the pattern, or REASON_NONE. */
static unsigned obstacle(const struct schedule *schedule, uint32_t port)
{
    enum slot_state state = schedule->matrix->slots[port].state;
    if (state == SLOT_DOWN)
        return FAULT_PORT_DOWN;
    if (state == SLOT_UNKNOWN && is_absent(schedule, port))
        return REASON_NONE;
    return state == SLOT_ACTIVE ? schedule->ports[port].out : REASON_PORT_MISSING;
}

bool schedule_can_use(const struct schedule *schedule, uint32_t port)
{
    unsigned reason = obstacle(schedule, port);
    return !is_absent(schedule, port) && (reason == REASON_NONE || reason == REASON_SAT_OUT);
}

static bool skip_if_hopeless(struct schedule *schedule, const struct link_trial *trial)
{
    unsigned reason = obstacle(schedule, trial->ports.ends[0]);
    if (reason == REASON_NONE)
        reason = obstacle(schedule, trial->ports.ends[1]);
    if (reason != REASON_NONE)
        schedule->skip(trial, reason, schedule->arg);
    return reason != REASON_NONE;
}

static bool is_busy(const struct schedule *schedule, uint32_t port)
{
    return schedule->ports[port].busy_until >= schedule->rounds_made;
}

/* False when it has been measured before. */
static bool add_trial(struct schedule *schedule, struct pair ports, struct round *round)
{
    struct link_trial trial = {.ports = ports, .subject = PORT_MATRIX_NO_PORT};
    if (!is_planned(schedule, ports))
        return true;
    trial.bystander = pattern_is_bystander(&schedule->spec.pattern,
                                           port_matrix_host_of(schedule->matrix, ports.ends[0]));
    if (trial.bystander) {
        if (schedule_can_use(schedule, ports.ends[0]) && schedule_can_use(schedule, ports.ends[1]))
            round->trials[round->count++] = trial;
        return true;
    }
    if (!schedule->need(&trial, schedule->arg))
        return false;
    if (skip_if_hopeless(schedule, &trial))
        return true;
    trial.second_try = is_busy(schedule, ports.ends[0]) || is_busy(schedule, ports.ends[1]);
    if (!trial.second_try && !needs_absent_host(schedule, ports))
        round->trials[round->count++] = trial;
    else if (!enqueue(schedule, trial))
        schedule->skip(&trial, REASON_NOT_MEASURED, schedule->arg);
    return true;
}

/* Fills `pairs` with the step's hosts, and returns their number. */
static size_t list_pairs(struct schedule *schedule, uint64_t step)
{
    uint64_t number = step / shift_count(schedule) % pattern_round_count(schedule->pattern);
    return pattern_round(schedule->pattern, (uint32_t)number, schedule->pairs);
}

static struct pair ports_of_slot(const struct schedule *schedule, uint64_t step, size_t pair_count,
                                 size_t slot)
{
    const struct port_matrix *matrix = schedule->matrix;
    const uint32_t *hosts = schedule->pairs[slot % pair_count].ends;
    uint32_t rail = (uint32_t)(slot / pair_count);
    uint32_t far_rail = (rail + (uint32_t)(step % shift_count(schedule))) % matrix->rail_count;
    return (struct pair){
        {port_matrix_port(matrix, hosts[0], rail), port_matrix_port(matrix, hosts[1], far_rail)}};
}

bool schedule_look_ahead(struct schedule *schedule, uint32_t ahead,
                         void (*visit)(struct pair ports, void *arg), void *arg)
{
    uint64_t step = schedule->step + ahead;
    size_t count = step < schedule->step_count ? list_pairs(schedule, step) : 0;
    for (size_t slot = 0; slot < count * schedule->matrix->rail_count; slot++) {
        struct pair ports = ports_of_slot(schedule, step, count, slot);
        if (!obstacle(schedule, ports.ends[0]) && !obstacle(schedule, ports.ends[1]) &&
            !needs_absent_host(schedule, ports))
            visit(ports, arg);
    }
    return step < schedule->step_count;
}

static void fill_from_pattern(struct schedule *schedule, struct round *round)
{
    size_t count = list_pairs(schedule, schedule->step);
    size_t slots = count * schedule->matrix->rail_count;
    size_t end = schedule->slot + slots_per_round(schedule, count);
    bool whole = true;
    for (; schedule->slot < end && schedule->slot < slots; schedule->slot++)
        whole &= add_trial(schedule, ports_of_slot(schedule, schedule->step, count, schedule->slot),
                           round);
    /* What is left of an incast or outcast round runs late, and is not compared with the others. */
    while (!whole && pattern_is_shared(schedule->spec.pattern.kind) && round->count > 0 &&
           (round->trials[round->count - 1].bystander ||
            enqueue(schedule, round->trials[round->count - 1])))
        round->count--;
    if (schedule->slot == slots) {
        schedule->slot = 0;
        schedule->step++;
    }
}

/* Without memory for them the ports go untested alone, and slow links are still retested. */
static void enqueue_ring(struct schedule *schedule, uint32_t rail)
{
    const struct port_matrix *matrix = schedule->matrix;
    size_t count = 0;
    for (uint32_t seat = 0; seat < matrix->host_count; seat++) {
        uint32_t port =
            port_matrix_port(matrix, pattern_host_in_seat(schedule->pattern, seat), rail);
        if (matrix->slots[port].state == SLOT_ACTIVE && schedule_can_use(schedule, port))
            schedule->pairs[count++].ends[0] = port;
    }
    for (size_t i = 0; count > 1 && i < count; i++) {
        struct pair ports = {
            {schedule->pairs[i].ends[0], schedule->pairs[(i + 1) % count].ends[0]}};
        enqueue(schedule, (struct link_trial){
                              .ports = ports, .subject = PORT_MATRIX_NO_PORT, .known_good = true});
    }
}

static void pass_collective(struct schedule *schedule)
{
    schedule->step++;
    for (uint32_t rail = 0; !schedule_in_pattern(schedule) && rail < schedule->matrix->rail_count;
         rail++)
        enqueue_ring(schedule, rail);
}

static bool take_ports(struct schedule *schedule, struct pair ports)
{
    for (int end = 0; end < 2; end++)
        if (schedule->ports[ports.ends[end]].taken_in == schedule->rounds_made)
            return false;
    for (int end = 0; end < 2; end++)
        if (!is_shared(schedule, ports.ends[end]))
            schedule->ports[ports.ends[end]].taken_in = schedule->rounds_made;
    return true;
}

static void fill_from_queue(struct schedule *schedule, struct round *round)
{
    size_t limit = schedule->spec.max_concurrent ? schedule->spec.max_concurrent : round->capacity;
    size_t kept = 0;
    for (size_t i = 0; i < schedule->queue.count; i++) {
        struct link_trial trial = schedule->queue.trials[i];
        if (skip_if_hopeless(schedule, &trial))
            continue;
        if (round->count < limit && !needs_absent_host(schedule, trial.ports) &&
            take_ports(schedule, trial.ports))
            round->trials[round->count++] = trial;
        else
            schedule->queue.trials[kept++] = trial;
    }
    schedule->queue.count = kept;
    schedule->blocked = round->count == 0 && kept > 0;
}

static void drop_measured(struct schedule *schedule)
{
    size_t kept = 0;
    for (size_t i = 0; i < schedule->queue.count; i++) {
        struct link_trial trial = schedule->queue.trials[i];
        if (trial.known_good || schedule->need(&trial, schedule->arg))
            schedule->queue.trials[kept++] = trial;
    }
    schedule->queue.count = kept;
}

static void skip_lost_hosts(struct schedule *schedule)
{
    for (int i = 0; i < MAX_SKIPS && schedule->queue.count > 0; i++) {
        const struct link_trial *trial = &schedule->queue.trials[--schedule->queue.count];
        enum fault_code fault = loss_of_host(schedule, trial->ports.ends[0]);
        schedule->skip(trial, fault ? fault : loss_of_host(schedule, trial->ports.ends[1]),
                       schedule->arg);
    }
}

static bool is_healthy(const struct port_state *port)
{
    return port->worked && port->failure_count < 2;
}

/* Each further test of a broken port would hold up its whole round while it is diagnosed. */
static void bench_broken_ports(struct schedule *schedule)
{
    for (uint32_t i = 0; i < port_matrix_size(schedule->matrix); i++) {
        struct port_state *port = &schedule->ports[i];
        if (port->failure_count == 2 && is_healthy(&schedule->ports[port->failed_with[0]]) &&
            is_healthy(&schedule->ports[port->failed_with[1]]))
            port->out = REASON_SAT_OUT;
    }
}

/* The pattern goes on without a few hosts, unless they are to run together with the others. */
bool schedule_must_wait(const struct schedule *schedule, size_t awaited)
{
    size_t doubts = host_health_doubt_count(schedule->health);
    awaited = awaited > doubts ? awaited : doubts;
    if (awaited == 0 || pattern_is_shared(schedule->spec.pattern.kind) || schedule->spec.collective)
        return awaited > 0;
    if (schedule_in_pattern(schedule))
        return 2 * awaited >= schedule->matrix->host_count;
    return schedule->blocked || schedule->queue.count == 0;
}

bool schedule_next(struct schedule *schedule, struct round *round)
{
    round->count = 0;
    if (schedule->rounds_made++ == 0)
        drop_measured(schedule);
    bench_broken_ports(schedule);
    if (schedule_in_pattern(schedule) && schedule->spec.collective)
        pass_collective(schedule);
    else if (schedule_in_pattern(schedule))
        fill_from_pattern(schedule, round);
    else if (schedule->queue.count == 0)
        return false;
    else if (schedule->blocked)
        skip_lost_hosts(schedule);
    else
        fill_from_queue(schedule, round);
    return true;
}

static void note_failure(struct port_state *port, uint32_t partner)
{
    if (port->failure_count > 0 && port->failed_with[0] == partner)
        return;
    port->failed_with[1] = port->failed_with[0];
    port->failed_with[0] = partner;
    port->failure_count += port->failure_count < 2;
}

static void note_result(struct schedule *schedule, const uint32_t ends[2],
                        const struct link_outcome *outcome)
{
    for (int end = 0; end < 2; end++) {
        struct port_state *port = &schedule->ports[ends[end]];
        host_health_note_run(schedule->health, host_of(schedule, ends[end]));
        if (outcome->fault == FAULT_NONE || outcome->fault == FAULT_FLOW_LABEL_BLOCKED) {
            port->worked = true;
            port->busy_rounds = 0;
            port->failure_count = 0;
        } else if (outcome_culprits(outcome) & (1U << end)) {
            note_failure(port, ends[!end]);
        }
    }
}

static void note_busy(struct schedule *schedule, const struct link_trial *trial,
                      const struct link_outcome *outcome)
{
    if (outcome->side == FAULT_SIDE_PATH)
        return;
    struct port_state *port = &schedule->ports[trial->ports.ends[outcome->side]];
    if (trial->second_try)
        port->out = (uint8_t)outcome->fault;
    /* The target of an incast is found busy by all its senders at once. */
    if (port->busy_until >= schedule->rounds_made)
        return;
    port->busy_rounds = BUSY_ROUNDS * (port->busy_rounds ? port->busy_rounds : 1);
    port->busy_until = schedule->rounds_made + port->busy_rounds;
}

bool schedule_note(struct schedule *schedule, const struct link_trial *trial,
                   const struct link_outcome *outcome)
{
    struct link_trial again = *trial;
    bool last_try = trial->retest;
    if (link_fault_is_daemons(outcome->fault)) {
        const uint32_t *ends = trial->ports.ends;
        host_health_doubt(schedule->health,
                          host_of(schedule, ends[outcome->side != FAULT_SIDE_LOCAL]),
                          host_of(schedule, ends[0]), outcome->fault);
    } else if (outcome->fault == FAULT_QUEUE_TIMEOUT || outcome->fault == FAULT_PORT_IN_USE) {
        note_busy(schedule, trial, outcome);
        last_try = trial->second_try;
        again.second_try = true;
    } else {
        if (outcome->fault == FAULT_NONE || fault_blames_rdma(outcome->fault))
            note_result(schedule, trial->ports.ends, outcome);
        return true;
    }
    return last_try || !enqueue(schedule, again);
}

uint32_t schedule_settle_host(struct schedule *schedule, uint32_t host, enum fault_code fault)
{
    bool has_tests_left = schedule_in_pattern(schedule) || schedule->queue.count > 0;
    uint32_t partner = host_health_settle(schedule->health, host, fault, has_tests_left);
    schedule->blocked &= host_health_fault(schedule->health, host) != FAULT_NONE;
    return partner;
}

const struct host_health *schedule_health(const struct schedule *schedule)
{
    return schedule->health;
}
