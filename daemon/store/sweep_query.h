/* A read of the sweeps' tables that gives JSON. */
#pragma once

#include "store/internal.h"
#include "store/sweeps.h"

struct sweep_query {
    /* On the store's thread. A new reference; NULL with `missing` filled in for a 404. */
    json_t *(*read)(struct sweep_query *query, struct sql *sql);
    bool takes_unsaved; /* a document that is still in memory is the answer */
    store_read_fn *done;
    void *arg;
    struct store_filter sweeps;
    struct link_filter links;

    char id[128];
    int64_t sweep; /* the key of its rows */
    struct problem missing;
    struct store_job job;
    json_t *json;
};

/* Copies `query`. Unless `id` is NULL, that sweep must exist. */
void sweep_query_submit(struct store *store, const char *id, const struct sweep_query *query);

/* The key of a sweep's rows, or 0. */
int64_t sweep_key(struct sql *sql, const char *id);

static inline const char *sql_column_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}
