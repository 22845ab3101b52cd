/* The rounds that cover a pattern, and which ports can take part. A trial that cannot run
 * now is put off until after the pattern: once for a busy port, and for a lost host as long as that
 * is waited for. No I/O. */
#pragma once

#include "sweep/host_health.h"
#include "sweep/pattern.h"

struct schedule;

struct schedule_spec {
    struct pattern_spec pattern;
    bool cross_rails;
    bool known_good_pairs; /* after a bipartite pattern, its peers meet each other */
    bool collective; /* each repeat is one empty round; then each port meets the next of its ring */
    uint32_t repeat;
    uint32_t max_concurrent; /* 0 for no limit */
    /* When not NULL, these pairs of ports are tried in place of the pattern. */
    const struct pair *only;
    size_t only_count;
};

/* Called for each trial that will not be run. */
typedef void schedule_skip_fn(const struct link_trial *trial, unsigned reason, void *arg);

/* Called once for each planned trial, to fill in its `measured`. False when it need not run. */
typedef bool schedule_need_fn(struct link_trial *trial, void *arg);

/* `matrix` must outlive it. NULL when out of memory. */
struct schedule *schedule_new(const struct schedule_spec *spec, const struct port_matrix *matrix,
                              schedule_skip_fn *skip, schedule_need_fn *need, void *arg);
void schedule_free(struct schedule *schedule);

/* If nothing has to be tried again, and without the trials between known-good peers. */
uint64_t schedule_trial_count(const struct schedule *schedule);
uint64_t schedule_trial_count_on(const struct schedule *schedule, uint32_t rail_pair);
uint64_t schedule_round_count(const struct schedule *schedule);

const struct pattern *schedule_pattern(const struct schedule *schedule);
bool schedule_in_pattern(const struct schedule *schedule);

/* Whether the next round should wait for an answer, while `awaited` hosts may yet give one. */
bool schedule_must_wait(const struct schedule *schedule, size_t awaited);

/* Fills `round`, which may stay empty. False when nothing is left. */
bool schedule_next(struct schedule *schedule, struct round *round);

/* Calls `visit` with the usable pairs of a later round of the pattern, where 0 is the next one.
 * False when there is none. Only without max_concurrent. */
bool schedule_look_ahead(struct schedule *schedule, uint32_t ahead,
                         void (*visit)(struct pair ports, void *arg), void *arg);

/* Learns from an outcome. False when the trial was put off, and the outcome does not count. */
bool schedule_note(struct schedule *schedule, const struct link_trial *trial,
                   const struct link_outcome *outcome);

/* Whether a port can be retested. */
bool schedule_can_use(const struct schedule *schedule, uint32_t port);

/* Lent for the schedule's life. */
const struct host_health *schedule_health(const struct schedule *schedule);

/* As host_health_settle. Trials that were put off for the host may then run. */
uint32_t schedule_settle_host(struct schedule *schedule, uint32_t host, enum fault_code fault);
