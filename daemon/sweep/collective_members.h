/* Which ports take part in one run of a collective, their ranks on each rail, the orders that
 * follow from that, and what each has reported. No I/O. */
#pragma once

#include "collective/messages.h"
#include "sweep/request.h"

/* A port of the port matrix. */
struct collective_member {
    bool listed; /* it is in its host's orders */
    bool joined; /* and has not been left out since */
    uint32_t rank;
    struct fault fault;   /* why it was left out, or what it met while it ran */
    uint32_t failed_with; /* the other port of that fault, or PORT_MATRIX_NO_PORT */
    uint32_t *failures;   /* the ranks that it could not reach in the last step */
    size_t failure_count;
    uint32_t failed_links; /* of that step, as either end */
    struct rank_address address;

    float *figures; /* of its links at the largest size, by peer; NULL unless it got that far */
    double waited_ratio;  /* of that size's time, for a CPU */
    double sending_ratio; /* of it, for which its first link's rate alone held it back */
    struct summary_end end;
};

/* Read it freely. */
struct collective_members {
    const struct planner *planner;
    const struct sweep_request *request;
    enum collective_kind kind;
    uint64_t allow_peers; /* the coordinator's, from allowlist_digest; its owner sets it */
    struct collective_member *ports;
    uint32_t *order; /* the hosts, as the ring has them */
    uint32_t *seats; /* for each rail, a place for each host: the port that has that rank */
    uint32_t ranks[PORT_MATRIX_MAX_RAILS];
    uint32_t qps[PORT_MATRIX_MAX_RAILS]; /* for each peer */
};

/* Both must outlive it. False when out of memory; it must be freed either way. */
bool collective_members_init(struct collective_members *members, const struct planner *planner,
                             const struct sweep_request *request);
void collective_members_free(struct collective_members *members);

/* Starts a run with every port that can be used. */
void collective_members_reset(struct collective_members *members);

/* Numbers the ports that are left. A port that is alone on its rail leaves too. */
void collective_members_arrange(struct collective_members *members);

void collective_members_leave_out_host(struct collective_members *members, uint32_t host,
                                       const struct fault *fault);

/* Whether any of the host's ports is still in. */
bool collective_members_have_host(const struct collective_members *members, uint32_t host);

/* The next of the host's ports in its orders and statuses, from PORT_MATRIX_NO_PORT to the same. */
uint32_t collective_members_next_listed(const struct collective_members *members, uint32_t host,
                                        uint32_t port);

struct collective_group collective_members_group(const struct collective_members *members,
                                                 uint32_t port);

/* The port that has this rank on the rail of `port`, or PORT_MATRIX_NO_PORT. */
uint32_t collective_members_at(const struct collective_members *members, uint32_t port,
                               uint32_t rank);

/* A new reference, or NULL when out of memory. */
json_t *collective_members_write_order(const struct collective_members *members, uint32_t host,
                                       enum rank_step step);

/* Keeps the port's fault, and takes its address and failed ranks out of `status`. */
void collective_members_note(struct collective_members *members, uint32_t port, enum rank_step step,
                             struct rank_port_status *status);

/* After a step before the run: leaves out the ports that failed it, and of two that cannot reach
 * each other the one that failed with more. True if there were any. */
bool collective_members_leave_out_failed(struct collective_members *members);
