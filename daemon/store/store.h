/* The history, in SQLite on a thread of its own. Call it on the main thread; callbacks come there
 * too, never before the call returns, unless it finds no memory. Writes take effect in the order of
 * the calls, and a read sees every write that was asked for before it. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/config.h"
#include "base/problem.h"

#define STORE_DEFAULT_PAGE 50
#define STORE_MAX_PAGE 1000

struct event_base;
struct store;

/* Opens the history in `directory`, which it creates, or in memory when that is NULL. Tests that
 * an earlier run left unfinished become `interrupted`. Blocks, so it belongs to start-up.
 *
 * A full disk or a damaged file is no failure: see store_health. NULL and `error` when the
 * directory cannot be used, another daemon has it, or a newer version wrote the file. */
struct store *store_open(struct event_base *base, const char *directory,
                         const struct config *config, char *error, size_t error_size);

/* Finishes what was asked, callbacks included, and frees the store. Takes NULL. */
void store_close(struct store *store);

/* Takes over the limits on the history's age and size; 0 means no limit. */
void store_set_config(struct store *store, const struct config *config);

/* Inserts or replaces a test by its `id`. It keeps a reference, so `document` must not change.
 * `done`, which may be NULL, runs once the write would survive kill -9, or has failed; the test
 * then waits in memory, where it can be read, until the disk takes it. */
void store_put_test(struct store *store, json_t *document, void (*done)(void *arg), void *arg);

/* Calls `done` once every write that was asked for so far would survive kill -9, or has failed. */
void store_flush(struct store *store, void (*done)(void *arg), void *arg);

#define STORE_KEY_AGE_S 86400
#define STORE_MAX_KEYS 20000

/* Keeps the object `key`, which has an `id` of its own, for the next run's store_take_keys. */
void store_put_key(struct store *store, json_t *key);

/* The newest keys of earlier runs, oldest first, as [age in ms, key]. The caller frees them. */
json_t *store_take_keys(struct store *store);

/* Exactly one of the two is not NULL, and both are lent. The problem is 404 `not_found`, or 503
 * `history_unavailable` or `out_of_memory`. */
typedef void store_read_fn(json_t *json, const struct problem *problem, void *arg);

void store_get_test(struct store *store, const char *id, store_read_fn *done, void *arg);

/* Which tests to list. Plain data: zero it, then fill it with store_filter_set. */
struct store_filter {
    char peer[272]; /* the request's peer, with or without its port, or the other host's name */
    char state[16];
    char verdict[16];
    char label[324]; /* "name" or "name=value" */
    int64_t since_ms;
    int64_t until_ms;
    int64_t cursor;
    int64_t limit;
};

/* Takes one query parameter: peer, state, verdict, label, since, until (RFC 3339, or an age such as
 * "2h"), limit or cursor. A bad value or another name is a 400 `invalid_parameter`. */
bool store_filter_set(struct store_filter *filter, const char *name, const char *value,
                      struct problem *problem);

/* Gives {"tests": [...], "next_cursor": text or null}, newest first. Each test is a summary, a part
 * of its document in the same shape: id, state, verdict, role, the three times, error, request
 * {peer, kind, verb, transport, direction, labels}, local and remote {host, device, port, rail},
 * and results with the last size alone: {size_bytes, total, and forward and reverse {bits_per_s,
 * offered_bits_per_s, messages_per_s, lost, latency {p50_ns, p99_ns}}}. */
void store_list_tests(struct store *store, const struct store_filter *filter, store_read_fn *done,
                      void *arg);

enum store_state {
    STORE_HEALTHY,
    STORE_DISK_FULL, /* the last write found no room */
    STORE_FAILING,   /* the last write failed for another reason, or the disk does not answer */
    STORE_DAMAGED,   /* working again, but since the start a damaged file was set aside */
};

/* How many results were lost or evicted, and over which time span. */
struct store_tally {
    int64_t tests;
    int64_t sweeps;
    int64_t links;
    int64_t first_ms;
    int64_t last_ms;
};

struct store_health {
    enum store_state state;
    bool persistent; /* false while the history is in memory */
    int64_t tests;
    int64_t bytes;
    int64_t failed_writes;
    int64_t files_set_aside;
    struct store_tally evicted; /* to keep the size limit */
    /* Its finding. NULL and empty while the state is STORE_HEALTHY. */
    const char *code; /* history_disk_full, history_failing or history_damaged */
    char detail[512];
    const char *hint;
};

/* As of the last callback. Lent until the loop runs again. */
const struct store_health *store_health(const struct store *store);

/* The history's findings for /v1/host: its state, and what was lost or evicted within `max_age_s`.
 * A new array. */
json_t *store_findings(const struct store *store);
