/* This host's part in a sweep's traces. They run on a thread that is there only meanwhile. Main
 * thread only. */
#pragma once

#include <jansson.h>
#include <stdint.h>

struct event_base;
struct peer_request;
struct trace_agent;

/* NULL when out of memory. */
struct trace_agent *trace_agent_new(struct event_base *base);

/* Cuts short the traces that are left, and answers their calls. Takes NULL. */
void trace_agent_free(struct trace_agent *agent);

/* Answers PROTOCOL_TRACE. `own_list` is the allowlist_digest of this host's allow_peers. */
void trace_agent_serve(struct trace_agent *agent, struct peer_request *request, json_t *body,
                       uint64_t own_list);
