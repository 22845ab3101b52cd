/* What the store's own files share. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "base/timer.h"
#include "store/sql.h"
#include "store/sweeps.h"

#define STORE_ERROR_BYTES 256

struct sql {
    sqlite3 *db; /* NULL while the file cannot be opened */
    sqlite3_stmt **statements;
    size_t statement_count;
    int code; /* the first error */
    int system_errno;
    char error[STORE_ERROR_BYTES];
};

/* Runs several statements without arguments. False after an error. */
bool sql_script(struct sql *sql, const char *text);

/* Resets the statements, and commits, or after an error rolls back. */
void sql_end_transaction(struct sql *sql);

/* Unless `tidy`, it leaves the file and its log exactly as they are. */
void sql_close(struct sql *sql, bool tidy);

/* The bytes in use, without free pages. */
int64_t sql_used_bytes(struct sql *sql);

enum store_kind {
    STORE_TESTS,
    STORE_SWEEPS,
    STORE_LINKS,
    STORE_KEYS,
    STORE_SUSPECTS,
    STORE_TOPOLOGIES,
    STORE_ACCEPTANCES,
};

/* Takes a result's position, id, end (or 0), summary and document. A late retry of an earlier state
 * must not undo the end. */
#define PUT_INTO(table)                                                                            \
    "INSERT INTO " table " VALUES (?1, ?2, nullif(?3, 0), ?4, ?5) ON CONFLICT (position) DO"       \
    " UPDATE SET ended_ms = nullif(?3, 0), summary = ?4, document = ?5"                            \
    " WHERE ?3 OR ended_ms IS NULL"

/* Takes a result's id and the time's position. Gives the one that it has, or else a new one. */
#define POSITION_IN(table)                                                                         \
    "SELECT coalesce((SELECT position FROM " table " WHERE id = ?1),"                              \
    " max(?2, coalesce((SELECT max(position) + 1 FROM " table "), 0)))"

/* Each inserts a document, or replaces the one with its `id`. */
void tests_write(struct sql *sql, json_t *document);
void sweeps_write(struct sql *sql, json_t *document);
void acceptances_write(struct sql *sql, json_t *document);
void topologies_write(struct sql *sql, json_t *files);
void keys_write(struct sql *sql, json_t *key);
void suspects_write(struct sql *sql, json_t *document);

/* Deletes the oldest suspects that have ended, by the history's limits. */
void suspects_expire(struct sql *sql, int64_t oldest_kept_ms, int64_t max_bytes);

/* Each deletes the oldest acceptance, if it is too old, or if they take more than `most_bytes`
 * together; the one that ended last then stays. True if it did. */
bool acceptances_expire(struct sql *sql, int64_t oldest_kept_ms);
bool acceptances_evict(struct sql *sql, int64_t most_bytes, int64_t held_from_ms, char *news,
                       size_t size);

#define LINK_LABELS_RADIX 64

/* False when the sweep itself is not in the file. */
bool links_write(struct sql *sql, const char *id, const struct link_batch *batch);
void links_free(struct link_batch *batch);

/* The key of a sweep's rows, or 0. */
int64_t sweep_key(struct sql *sql, const char *id);

/* An index above that of every row, and of the first link of every slice of cells. */
int64_t sweep_link_end(struct sql *sql, int64_t sweep);

/* As store_take_keys gives them. */
json_t *keys_read(struct sql *sql);

/* Whether this version may use the open file, which it only reads. If not, `why` says so. */
bool schema_is_usable(struct sql *sql, char *why, size_t size);

/* Brings the file to the current version, inside a transaction. */
void schema_migrate(struct sql *sql);

/* The file and its condition. Only the store's thread touches it, once that runs. */
struct database {
    struct sql sql;
    char path[PATH_MAX]; /* empty for memory */
    int directory_fd;    /* locked; -1 for memory */
    bool recovered;      /* no result in the file was left unfinished by an earlier run */
    char refusal[STORE_ERROR_BYTES];
    char set_aside_as[STORE_ERROR_BYTES];
    struct store_health health;
    int losses_fd;             /* see losses.c; -1 without that file */
    struct store_tally losses; /* what it holds */
    atomic_bool progressed;    /* the main thread clears it, to tell a long job from a stuck one */
};

/* `job` is the first to run. */
bool database_open(struct database *database, const char *directory, struct store_job *job,
                   char *error, size_t size);
void database_close(struct database *database);

/* Its path, or "memory". For any thread. */
const char *database_name(const struct database *database);

/* Sets the state with its finding's code and hint, and clears the detail. */
void health_set_state(struct store_health *health, enum store_state state);

/* Runs the job's work, and fills in its `failed` and `health`. */
void database_run(struct database *database, struct store_job *job);

/* Reads the losses of earlier runs into `losses`. */
void losses_open(struct database *database);
void losses_write(struct database *database, const struct store_tally *losses);

/* Adds the counts of `more`, and extends the time span to cover it. */
void tally_add(struct store_tally *tally, const struct store_tally *more);

/* As "3 tests and 1 sweep, between ... and ...". Empty when it counts nothing. */
void tally_describe(const struct store_tally *tally, char *text, size_t size);

/* Zeroes a tally whose last entry is past `max_age_s`. */
struct store_tally tally_if_recent(const struct store *store, struct store_tally tally);

/* A 404 for a "test" or a "sweep", which tells of results that were lost or evicted. */
void store_refuse_missing(const struct store *store, const char *what, const char *id,
                          struct problem *problem);

struct store {
    struct database database;
    struct mailbox *replies;
    struct offload *thread;       /* NULL once closing */
    TAILQ_HEAD(, store_job) jobs; /* those that the thread has */
    struct timer watchdog;        /* runs while there are any */
    int quiet_s;
    bool stalled;      /* new jobs fail at once */
    struct timer tick; /* retries what is unsaved, and prunes: each minute, and after a stall */
    struct store_health health;
    int64_t max_age_s;
    int64_t max_bytes;
    int64_t hold_s;
    bool pruning;
    bool prune_again;
    int64_t evictions_logged_ms;
    json_t *keys;

    TAILQ_HEAD(, put) puts; /* from the call until they are in the file, oldest first */
    bool retrying;
    size_t unsaved_bytes;
    size_t max_unsaved_bytes;   /* links may take half of it */
    struct store_tally unsaved; /* those of them that wait in memory */
    struct store_tally lost;
};

/* The watchdog's callback, for the store. Declares a stall once the thread stands still. */
void store_check_progress(void *arg);

/* Deletes what is past the limits, a batch at a time. */
void store_prune(struct store *store);

/* Retries the oldest write that waits in memory. Each success retries the next. */
void store_retry_unsaved(struct store *store);

/* The latest state of a result that waits in memory, as a new reference, or NULL. */
json_t *store_unsaved(const struct store *store, enum store_kind kind, const char *id);
bool store_has_unsaved_links(const struct store *store, const char *id);

/* Frees what still waits, when no job is left. */
void store_abandon_unsaved(struct store *store);

/* A 400 for the value of a query parameter. Returns false. */
bool filter_refuse(const char *name, const char *value, const char *allowed,
                   struct problem *problem);

/* The index stores a test's state and verdict as one number, its outcome. */
#define OUTCOME_COUNT 28

int outcome_of(const char *state, const char *verdict);

/* An empty `state` or `verdict` matches any. */
bool outcome_matches(int outcome, const char *state, const char *verdict);

/* A test's position is its creation time in ms times this, plus a count that makes it unique. */
#define POSITIONS_PER_MS 1024

bool document_is_finished(const json_t *document);

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Those of the named members that `object` has; null when it is no object. A new reference. */
json_t *document_pick(const json_t *object, const char *const *names);

/* The part that a list shows. A new reference. */
json_t *document_summary(const json_t *document);

/* Marks an unfinished test's document or summary as `interrupted`. */
void document_interrupt(json_t *document);

/* The same for a sweep, an acceptance and a suspect. */
void acceptance_interrupt_document(json_t *document);
void sweep_interrupt_document(json_t *document);
void suspect_interrupt_document(json_t *document);
