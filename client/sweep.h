/* A sweep's result, for people and for programs. Each fetches what the document leaves out. */
#pragma once

#include "base/units.h"
#include "http.h"

/* Follows the sweep `id`, or with none a new one from the invocation's body, and prints it. Both
 * give the exit status. */
int sweep_follow(const struct invocation *invocation, struct http *http, const char *id);
int sweep_show(const struct invocation *invocation, struct http *http, const char *id);

/* Of its medians and references. */
enum unit sweep_unit(const json_t *sweep);

/* `rail` is one of its summary's. False when `http` says why not. */
bool sweep_print_matrix(struct http *http, const json_t *sweep, const json_t *rail);

/* The suspects first, then the fabric, a matrix for each rail, the totals and the verdict. */
void sweep_print_report(struct http *http, const json_t *sweep);

/* Parts of that. The last two take an acceptance too. */
void sweep_print_workloads(const json_t *sweep);
void sweep_print_lost_hosts(const json_t *sweep);
void sweep_print_error(const json_t *sweep);

/* Both have every link, however many pages that takes. False when `http` says why not. */
bool sweep_print_json(struct http *http, json_t *sweep);
bool sweep_print_csv(struct http *http, const json_t *sweep);
