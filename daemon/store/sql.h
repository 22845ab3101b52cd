/* Running SQL on the store's thread, for the files that own a table. Tables are made in
 * store/schema.c. */
#pragma once

#include <jansson.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/uio.h>

#include "base/offload.h"
#include "store/store.h"

/* The connection. Only the store's thread has it. Its first error sticks until the job ends, and
 * makes the calls below do nothing, so a job need not check each of them. */
struct sql;

/* Rows that a job handles in one slice: some milliseconds' worth. Files hold a sweep's cells in
 * slices of this size. */
#define SQL_SLICE_ROWS 8192

/* Embed one in the job's data, and fill in the members before `job`. */
struct store_job {
    /* On the store's thread, in one transaction that an error rolls back. It runs a second time
     * when the first found the file damaged or the disk full, so it must start afresh. */
    void (*work)(struct store_job *job, struct sql *sql);
    /* Then on the main thread. `failure` is lent, and NULL when all went well. When the disk
     * stalls, a failure comes while `work` may still run, so after one it must not touch what
     * `work` writes. */
    void (*done)(struct store_job *job, const struct problem *failure);
    /* Last, on the main thread, to free the job's data. */
    void (*release)(struct store_job *job);
    bool writes;
    /* Low priority: for readers, which must not hold up a test's result. */
    bool yields;
    /* For long work, in slices: `work` sets it to be called again, after the others' turns. */
    bool unfinished;

    struct job job;
    struct store *store;
    TAILQ_ENTRY(store_job) link;
    bool answered;
    bool failed;
    struct store_health health;
    struct store_tally losses;
};

void store_submit(struct store *store, struct store_job *job);

/* Prepares `text`, or finds it prepared, and binds an argument for each letter of `types`:
 * i int64_t, d double (NaN is NULL), s text (may be NULL), j json_t * stored as text (may be NULL),
 * b struct iovec *. Bytes are not copied. The statement is lent until the job ends or the same
 * `text` is used again. NULL after an error. */
sqlite3_stmt *sql_query(struct sql *sql, const char *text, const char *types, ...);

/* Steps to the next row. False at the end and after an error. Takes NULL. */
bool sql_row(struct sql *sql, sqlite3_stmt *statement);

/* sql_query, then every step. False after an error. */
bool sql_run(struct sql *sql, const char *text, const char *types, ...);

/* The first column of the first row, or `otherwise` when that is missing or NULL. */
int64_t sql_integer(struct sql *sql, int64_t otherwise, const char *text, const char *types, ...);

/* A new reference. NULL for an SQL NULL, and for text that is no JSON, which counts as damage. */
json_t *sql_column_json(struct sql *sql, sqlite3_stmt *statement, int column);

/* Fails the job with an SQLite code, such as SQLITE_NOMEM. */
void sql_fail(struct sql *sql, int code);
bool sql_failed(const struct sql *sql);
