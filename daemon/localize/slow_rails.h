/* Rails that are slow as a whole. Their links are all alike, so none stands out from its rail, and
 * no retest has a healthy partner to use. No I/O. */
#pragma once

#include "localize/judge.h"

/* Gives each rail pair its `floor`, `best_other_rail` and `trouble`, once its figures are known.
 * False when out of memory. */
bool slow_rails_find(const struct judge_rules *rules, const struct port_matrix *matrix,
                     const struct link *links, size_t count, struct rail_pair *rail_pairs);

/* Where no leaf is known, a pattern may happen to send most links through the same uplinks at once.
 * Returns a typical link of a rail that looks slow, to be tested alone; else NULL. */
const struct link *slow_rails_typical_link(const struct judge_rules *rules,
                                           const struct port_matrix *matrix,
                                           const struct link *links, size_t count,
                                           struct rail_pair *rail_pairs, uint32_t rail);
void slow_rails_note_test_alone(struct rail_pair *rail_pair, const struct link *link);

/* How a rail pair's median stands against `limit`: inconclusive when only disturbances put it
 * below, or its links may have crowded each other out. */
enum verdict slow_rails_verdict(const struct judge_rules *rules, const struct rail_pair *rail_pair,
                                double limit);

/* The same against its `floor`, for one with an `unshared_median`. */
enum verdict slow_rails_floor_verdict(const struct judge_rules *rules,
                                      const struct rail_pair *rail_pair);

/* Fails a link of a rail pair with `trouble` that passed so far. True if it changed the link. */
bool slow_rails_revise(const struct judge_rules *rules, const struct rail_pair *rail_pair,
                       struct link *link);
