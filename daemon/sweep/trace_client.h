/* Has the fleet fill in a list of traces: each host those that start at its ports, a few in each
 * call. What a host does not give in time stays zeroed. Main thread only. */
#pragma once

#include "sweep/discovery.h"
#include "sweep/request.h"

struct trace_client;

/* All of these must outlive it. NULL when out of memory. */
struct trace_client *trace_client_new(const struct sweep_services *services,
                                      const struct sweep_request *request,
                                      const struct port_matrix *matrix,
                                      const struct discovery *discovery,
                                      void (*finished)(void *arg), void *arg);
void trace_client_free(struct trace_client *client); /* takes NULL */

/* `list` must stay as it is until `finished` is called, which is never before this returns. False
 * when nothing can be traced; `finished` is then not called. */
bool trace_client_run(struct trace_client *client, struct trace_list *list);

/* Drops the calls that are under way, and if there are any, calls `finished`. Takes NULL. */
void trace_client_stop(struct trace_client *client);
