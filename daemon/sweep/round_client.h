/* Running one round on the fleet. Each host gets one request with the tests that it is to start.
 * When all are connected, or the wait is over, a second call opens their gates, so they start
 * together whatever their clocks say. Main thread only. */
#pragma once

#include "sweep/agent.h"
#include "sweep/protocol.h"
#include "sweep/sweep_request.h"

struct dispatch;

struct dispatch_listener {
    void (*reported)(size_t trial, const struct report *report, void *arg);
    void (*finished)(void *arg); /* every trial has been reported; it may not free the dispatch */
    void *arg;
};

/* All of these must outlive it. NULL when out of memory. */
struct dispatch *dispatch_new(const struct fleet_services *services, const char *sweep_id,
                              const struct sweep_request *request, const struct survey *survey,
                              struct dispatch_listener listener);

/* Only between rounds. Takes NULL. */
void dispatch_free(struct dispatch *dispatch);

/* Runs the survey's round, which is not empty. False when out of memory, with nothing started. */
bool dispatch_run(struct dispatch *dispatch);

/* Cancels the round's tests. It still finishes, once they have ended. */
void dispatch_stop(struct dispatch *dispatch);
