/* Whom a host of the fleet tests. The host list is taken as a ring, and every host looks the same
 * distances ahead, so each is tested by as many as it tests. */
#pragma once

#include "base/members.h"

#define PARTNERS_DEFAULT 3
#define PARTNERS_MAX 8
#define PARTNERS_MUTUAL 2

struct partners {
    size_t hosts;
    size_t each;   /* partners of one host in one round; at most hosts - 1 */
    size_t rounds; /* rails, or sets of replacements; each has new partners while hosts last */
};

struct partners partners_plan(size_t hosts, size_t wanted, size_t rounds);

/* The index of `host`'s partner number `nth`, which is below `each`. */
size_t partners_pick(const struct partners *plan, size_t host, size_t round, size_t nth);

/* For the mesh, where each link serves both its ends. `nth` is below hosts - 1, and each gives
 * another host. With each `turn` the first is dropped and the others move up, so that in time a
 * host meets every other. */
size_t partners_pick_rotating(size_t hosts, size_t host, size_t turn, size_t nth);

/* A partner that picks `host` in return, for tests that hold both ports: when all hosts start at
 * once, pairs wait only for each other, where a ring would wait in a chain. `nth` is below
 * PARTNERS_MUTUAL. Near the end of the list the index may lie past it. */
size_t partners_pick_mutual(size_t host, size_t nth);

/* This daemon's index among the members, by its names and addresses, or -1. Looks no name up. */
int partners_find_self(const struct members *members, const struct config *config, int own_port);
