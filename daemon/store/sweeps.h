/* Sweeps in the history: a document each, and their links as rows. Calls follow store.h's rules. */
#pragma once

#include <stddef.h>

#include "store/store.h"

#define STORE_TEST_ID_BYTES 48
#define STORE_DEFAULT_LINKS 1000
#define STORE_MAX_LINKS 10000
#define STORE_DEFAULT_MATRIX 256
#define STORE_MAX_MATRIX 512

/* `failure` is lent, and NULL when all went well. */
typedef void store_written_fn(const struct problem *failure, void *arg);

/* As store_put_test. */
void store_put_sweep(struct store *store, json_t *document, void (*done)(void *arg), void *arg);

/* Keeps the object `files` under its `id`, for as long as a sweep has that id as its
 * request.topology.sha256. Such a sweep must have been put before. */
void store_put_topology(struct store *store, json_t *files);
void store_get_topology(struct store *store, const char *id, store_read_fn *done, void *arg);

void store_get_sweep(struct store *store, const char *id, store_read_fn *done, void *arg);

/* Gives {"sweeps": [...], "next_cursor": text or null}, newest first. The filter's `peer` is any of
 * a sweep's hosts, and its `label` one of its test's. */
void store_list_sweeps(struct store *store, const struct store_filter *filter, store_read_fn *done,
                       void *arg);

/* How far a port's counters rose during a link's test: of each kind, the one that rose most. */
struct link_rises {
    bool counted; /* they were read */
    int64_t loss;
    int64_t damage;
    int64_t flaps;
};

struct link_row {
    uint32_t index;
    uint32_t ends[2]; /* indexes of the sweep's endpoints */
    uint32_t round;
    bool retest;
    bool reverse;
    bool late;
    uint32_t flags;      /* the sweep's own, never shown; 0 in rows from before format 3 */
    const char *verdict; /* literals; the reason may be NULL */
    const char *reason;
    double bits_per_s; /* each NaN when not measured */
    double p50_ns;
    double p99_ns;
    double loss_ratio;
    double idle_p50_ns; /* these three are of a test with a load; each 0 when not measured */
    double idle_p99_ns;
    double load_bits_per_s;
    int64_t measured_ms; /* these two are 0 when unknown, as in rows from before format 6 */
    int64_t link_bits_per_s;
    struct link_rises rises[2]; /* as `ends` */
    bool has_labels;            /* not in rows from before format 5 */
    uint32_t first_label; /* so many flow labels in a row; with none, those of the sweep's test */
    uint32_t label_count;
    uint64_t failed_labels;            /* a bit for each of them */
    char test_id[STORE_TEST_ID_BYTES]; /* empty when no test was kept */
};

struct link_revision {
    uint32_t index;
    const char *verdict;
    const char *reason;
};

/* Written together, in this order. Each part may be empty. */
struct link_batch {
    json_t
        *endpoints; /* [{host, device, port, rail, switch}]: `rail_count` for each host in turn */
    uint32_t rail_count;
    struct link_row *rows;
    size_t row_count;
    struct link_revision *revisions;
    size_t revision_count;
};

/* Takes what `batch` holds. The sweep must have been put before. What the disk does not take waits
 * in memory, and is a failure only when there is no room there either. */
void store_put_links(struct store *store, const char *id, struct link_batch batch,
                     store_written_fn *done, void *arg);

/* `own_labels` is the `flow_label` of the sweep's test, and may be NULL. A new reference. */
json_t *store_link_to_json(const struct link_row *row, json_t *from, json_t *to,
                           const json_t *own_labels);

/* Plain data: zero it, then fill it with store_link_filter_set. */
struct link_filter {
    char verdict[16];
    char host[272]; /* at either end */
    char from[272];
    char to[272];
    char rail[64];
    char to_rail[64];
    int64_t cursor; /* or `link`: the first index */
    int64_t limit;
    int64_t from_index; /* of a matrix: its first row and column, and how many of each */
    int64_t to_index;
    int64_t size;
    char order[8]; /* of its hosts: "leaf", or else the sweep's own */
};

/* Takes one query parameter, named as a member is. A bad value is a 400 `invalid_parameter`. */
bool store_link_filter_set(struct link_filter *filter, const char *name, const char *value,
                           struct problem *problem);

/* Gives {"links": [...], "next_cursor": text or null}, in the order that they were measured. */
void store_list_links(struct store *store, const char *id, const struct link_filter *filter,
                      store_read_fn *done, void *arg);

/* Gives one rail's links, retests apart, as sweep-matrix.schema.json describes them. */
void store_get_matrix(struct store *store, const char *id, const struct link_filter *filter,
                      store_read_fn *done, void *arg);

/* Gives the endpoints of each test with a link that did not pass, the one that started it first, as
 * one flat array of at most `limit` pairs of indexes. */
void store_get_unpassed(struct store *store, const char *id, int64_t limit, store_read_fn *done,
                        void *arg);

/* All is lent, the rows' texts too. A page may be empty; `next` is 0 after the last. */
typedef void store_rows_fn(const struct link_row *rows, size_t count, int64_t next,
                           const struct problem *failure, void *arg);

/* Gives a page of the links, retests apart, from a `cursor` that is 0 at first. After the rows come
 * the passed links that only the map still has: their ends, and their figure as both `bits_per_s`
 * and `p50_ns`. */
void store_read_rows(struct store *store, const char *id, int64_t cursor, store_rows_fn *done,
                     void *arg);
