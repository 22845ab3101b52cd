/* A sweep's links on their way to the store, in batches. It keeps only the rows that the sweep's
 * own document shows: the first page, and the links that are evidence. Main thread only. */
#pragma once

#include "base/hostlist.h"
#include "sweep/planner.h"
#include "sweep/protocol.h"

struct ledger;
struct link_row;
struct store;

/* What a failed link's test said. */
struct ledger_note {
    json_t *error; /* these two may be NULL */
    char *detail;  /* of the check that it missed */
    struct summary_rise errors;
    uint32_t errors_port;
};

/* The tests that gave one warning. */
struct ledger_warning {
    uint64_t tests;
    struct pair first;
};

/* `written` is called after each batch. All of these must outlive it. NULL when out of memory. */
struct ledger *ledger_new(struct store *store, const char *sweep_id, const struct roster *roster,
                          const struct hostlist *names, void (*written)(void *arg), void *arg);

/* Only when it is idle. Takes NULL. */
void ledger_free(struct ledger *ledger);

/* For survey_new. The detail given to survey_record is a struct report. */
struct survey_listener ledger_listener(struct ledger *ledger);

/* The round that links are added to from now on is this survey's. */
void ledger_follow(struct ledger *ledger, const struct survey *survey);

/* survey_take_over, for a link whose row keeps the figures, the round and the test of `row`. */
void ledger_take_over(struct ledger *ledger, struct survey *survey, const struct link *link,
                      const struct link_row *row);

/* For when the roster has gained ports. */
void ledger_renew_endpoints(struct ledger *ledger, const struct hostlist *names);

/* Counts the test's warnings, and remembers the first error of each kind, to explain the links that
 * it leaves untested. */
void ledger_note_report(struct ledger *ledger, struct pair ports, const struct report *report);

/* Starts writing what has been added, unless a batch is under way. */
void ledger_flush(struct ledger *ledger);
bool ledger_is_idle(const struct ledger *ledger);

/* So much waits for the store that the sweep should wait too. */
bool ledger_is_behind(const struct ledger *ledger);

/* Why some links are not in the history, or NULL. */
const char *ledger_trouble(const struct ledger *ledger);

/* {host, device, port, rail}. Lent. */
json_t *ledger_endpoint(const struct ledger *ledger, uint32_t port);

/* New references. The second is NULL unless the link is a failed retest. */
json_t *ledger_first_page(const struct ledger *ledger);
json_t *ledger_retest(const struct ledger *ledger, uint32_t index);

/* Both are lent. The note is empty unless the link is evidence. */
const struct ledger_note *ledger_note_of(const struct ledger *ledger, uint32_t index);
const struct ledger_warning *ledger_warning(const struct ledger *ledger, enum warning_code code);

/* How many links went untested for a reason, and the first such error, which may be NULL. */
uint64_t ledger_untested(const struct ledger *ledger, unsigned reason, json_t **error);
