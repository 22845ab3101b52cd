/* One look-up of a host's name, on a thread of its own. getaddrinfo can neither be interrupted nor
 * given a deadline, so nothing ever waits for that thread. */
#pragma once

#include <netinet/in.h>
#include <stddef.h>

#define LOOKUP_MAX_ADDRESSES 32

struct lookup;

struct lookup_answer {
    int error;                                       /* getaddrinfo's */
    size_t count;                                    /* 0 only with an error */
    struct in6_addr addresses[LOOKUP_MAX_ADDRESSES]; /* best first; IPv4 is mapped */
};

/* NULL and errno on failure. */
struct lookup *lookup_start(const char *name);

/* Readable once there is an answer. The look-up owns it. */
int lookup_fd(const struct lookup *lookup);

/* Lent. NULL while there is none. */
const struct lookup_answer *lookup_answer(const struct lookup *lookup);

/* Returns at once, answered or not. Takes NULL. */
void lookup_free(struct lookup *lookup);
