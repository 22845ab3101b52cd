/* Reading topologies in a test, and saying in a few words what they hold. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "path/topology_read.h"

/* Each fails the test when it is refused. The result lasts until the next call of any. */
const struct topology *read_text(const char *text);
const struct topology *read_texts(const char *first, const char *second);

/* A file of tests/topology/. It lasts until the next call but one. */
const char *fixture(const char *name);

void assert_refused(const char *text, int line, const char *cause);

/* These last until the next call. */

/* "leaf1:17", or "" when the port's leaf is not known. */
const char *socket_of(const struct topology *topology, enum topology_source source,
                      struct topology_port port);

/* Each switch as NAME@TIER, with >PARENT if it has one, in alphabetical order. */
const char *switches_of(const struct topology *topology);
