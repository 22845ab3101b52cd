/* Running one round on the fleet. Each host gets one request with the tests that it is to start.
 * When all are connected, or the wait is over, a second call opens their gates, so they start
 * together whatever their clocks say. Main thread only. */
#pragma once

#include "sweep/agent.h"
#include "sweep/protocol.h"
#include "sweep/request.h"

struct round_client;

struct round_client_listener {
    void (*reported)(size_t trial, const struct report *report, void *arg);
    void (*finished)(void *arg); /* every trial has been reported; it must not free the client */
    void *arg;
};

/* All of these must outlive it. NULL when out of memory. */
struct round_client *round_client_new(const struct sweep_services *services, const char *sweep_id,
                                      const struct sweep_request *request,
                                      const struct planner *planner,
                                      struct round_client_listener listener);

/* Only between rounds. Takes NULL. */
void round_client_free(struct round_client *client);

/* Runs the planner's round, which is not empty. False when out of memory, with nothing started. */
bool round_client_run(struct round_client *client);

/* Cancels the round's tests. It still finishes, once they have ended. */
void round_client_stop(struct round_client *client);
