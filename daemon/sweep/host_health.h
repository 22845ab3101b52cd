/* Which hosts' daemons can still run a sweep's tests. No I/O.
 *
 * A host is in doubt once its daemon has failed a test, and sits out until it has been called. One
 * that did not answer, or that keeps failing its partners, is lost until it answers again. */
#pragma once

#include <stdint.h>

#include "base/fault.h"

struct host_health;

/* NULL when out of memory. */
struct host_health *host_health_new(uint32_t host_count);
void host_health_free(struct host_health *health); /* takes NULL */

/* Its daemon has run a test, whatever the link made of it. */
void host_health_note_run(struct host_health *health, uint32_t host);

/* Its daemon has failed a test that `accuser` began. */
void host_health_doubt(struct host_health *health, uint32_t host, uint32_t accuser,
                       enum fault_code fault);

/* Takes the result of calling it: FAULT_NONE when it answered. Returns the partner of its last
 * failed test, which may now be lost too. */
uint32_t host_health_settle(struct host_health *health, uint32_t host, enum fault_code fault,
                            bool has_tests_left);

bool host_health_in_doubt(const struct host_health *health, uint32_t host);
uint32_t host_health_doubt_count(const struct host_health *health);

/* It has failed so many tests in a row that the next failure loses it again. */
bool host_health_keeps_failing(const struct host_health *health, uint32_t host);

/* Why it is lost, or FAULT_NONE. */
enum fault_code host_health_fault(const struct host_health *health, uint32_t host);
