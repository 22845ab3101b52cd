/* What the request_*.c files share. */
#pragma once

#include "request/request.h"

/* What "all" leaves in `size_bytes` until the verb and the transport are known. */
#define REQUEST_ALL_SIZES 0

#define REQUEST_MAX_MTU 4096

extern const struct field_type request_type_peer;     /* char[] */
extern const struct field_type request_type_list;     /* struct request_list */
extern const struct field_type request_type_address;  /* char[] */
extern const struct field_type request_type_sizes;    /* the same, or "all" */
extern const struct field_type request_type_inline;   /* int64_t, or a boolean */
extern const struct field_type request_type_mtu;      /* int64_t */
extern const struct field_type request_type_memory;   /* struct memory_spec */
extern const struct field_type request_type_cpus;     /* char[] */
extern const struct field_type request_type_counters; /* struct request_counter_limits */

/* The rows of a struct request_floor, all numbers. */
extern const struct field request_floor_fields[];

static inline double *request_floor_limit(struct request_floor *floor, const struct field *field)
{
    return (double *)(void *)((char *)floor + field->offset);
}

/* A request with nothing given. */
void request_clear(struct request *request);

/* The largest message that UD can carry, as far as the request tells. */
int64_t request_datagram_bytes(const struct request *request);

/* Refuses a shared setting in `body` that both sides, or both directions, override. If it came from
 * a default, it is changed to agree, so that the echo parses again. Rails depend on the hosts'
 * ports, and are checked in path/contradiction.h. */
bool request_settle_overrides(const json_t *body, struct request *request, struct problem *problem);

/* Refuses a resolved request that cannot work or passes `limits`. Those, and its resolved `load`,
 * may be NULL. */
bool request_check(const struct request *request, const struct request *load,
                   const struct config_limits *limits, struct problem *problem);

/* Reads `body` over what `request` holds, then resolves and checks it. */
bool request_resolve(const json_t *body, const struct config *config, struct request *request,
                     struct problem *problem);

/* request_parse for a config that has [defaults]. */
bool request_parse_over_defaults(const json_t *body, const struct config *config,
                                 struct request *request, struct problem *problem);

/* Sets the limit for a counter. False when there is no room for another. */
bool request_limit_counter(struct request_counter_limits *limits, const char *name, int64_t limit);
