/* What the store's own files share. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "store/sql.h"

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

/* What the store does with a table of results, whichever file owns it. */
struct store_table {
    /* Inserts or replaces a result by its `id`. */
    void (*write)(struct sql *sql, json_t *document);
    /* How many stay in memory while they cannot be written. */
    size_t max_unsaved;
    /* Ends the results that an earlier run left unfinished. */
    void (*recover)(struct sql *sql);
    /* Gives when the oldest and the newest finished result ended, in ms, or two NULLs. */
    const char *span;
    /* Deletes the oldest finished result and all that belongs to it. */
    const char *remove_oldest;
};

extern const struct store_table store_test_table;
extern const struct store_table store_sweep_table;

enum store_kind {
    STORE_TESTS,
    STORE_SWEEPS,
    STORE_KINDS,
};

/* By enum store_kind. Ends with NULL. */
extern const struct store_table *const store_tables[];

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
    atomic_bool progressed; /* the main thread clears it, to tell a long job from a stuck one */
};

bool database_open(struct database *database, const char *directory, char *error, size_t size);
void database_close(struct database *database);

/* Its path, or "memory". For any thread. */
const char *database_name(const struct database *database);

/* Sets the state with its finding's code and hint, and clears the detail. */
void health_set_state(struct store_health *health, enum store_state state);

/* Runs the job's work, and fills in its `failed` and `health`. */
void database_run(struct database *database, struct store_job *job);

struct store {
    struct database database;
    struct mailbox *replies;
    struct offload *thread;       /* NULL once closing */
    TAILQ_HEAD(, store_job) jobs; /* those that the thread has */
    struct event *watchdog;       /* runs while there are any */
    int quiet_s;
    bool stalled; /* new jobs fail at once */
    struct event *tick;
    struct store_health health;
    int64_t max_age_s;
    int64_t max_bytes;
    bool pruning;
    bool prune_again;
    json_t *unsaved[STORE_KINDS]; /* id to document, oldest first: those whose last write failed */
};

/* Comes before the first job. False when out of memory. */
bool store_watch_jobs(struct store *store, struct event_base *base);

/* Deletes what is past the limits, a batch at a time. */
void store_prune(struct store *store);

/* store_put_test for either kind of result. */
void store_put(struct store *store, enum store_kind kind, json_t *document, void (*done)(void *arg),
               void *arg);

/* Tries again to write one of the unsaved results; success leads on to the next. */
void store_retry_unsaved(struct store *store);

/* Tests are found under a number for their state and verdict. */
#define OUTCOME_COUNT 28

int outcome_of(const char *state, const char *verdict);

/* An empty `state` or `verdict` matches any. */
bool outcome_matches(int outcome, const char *state, const char *verdict);

/* A test's position is its creation time in ms times this, plus a count that makes it unique. */
#define POSITIONS_PER_MS 1024

bool document_is_finished(const json_t *document);

/* The part that a list shows. A new reference. */
json_t *document_summary(const json_t *document);

/* Makes an unfinished document or summary say that the daemon stopped under it. */
void document_interrupt(json_t *document);
