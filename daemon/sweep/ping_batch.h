/* A ping sweep's pings between endpoints. Each host gets those of many rounds in one call, ahead of
 * the planner. As the planner reaches a round, the pings that passed are reported, and only the
 * rest run as whole tests. This is only for all pairs, where every port both sends and answers: so
 * each reads its counters, and none has a queue of callers. Main thread only. */
#pragma once

#include "sweep/round_client.h"

struct ping_batch;

/* `listener.finished` is called when a batch has come back. All of these must outlive it. NULL when
 * the sweep needs whole tests, or memory ran out. */
struct ping_batch *ping_batch_new(const struct sweep_services *services,
                                  const struct sweep_request *request, struct planner *planner,
                                  struct round_client_listener listener);
void ping_batch_free(struct ping_batch *batch); /* this and the rest take NULL */

/* Starts a batch with the planner's round. False when the last one covers it, or it has retests. */
bool ping_batch_run(struct ping_batch *batch);

/* Has a batch that is under way come back at once. */
void ping_batch_stop(struct ping_batch *batch);

/* Reports the round's trials that have passed, and takes them out of it. */
void ping_batch_report(struct ping_batch *batch);

/* `report`, or else a copy that also counts the round trip that the trial's ping had lost before it
 * ran as a whole test. The copy is lent until the next call. */
const struct report *ping_batch_add_loss(struct ping_batch *batch, struct pair ports,
                                         const struct report *report);
