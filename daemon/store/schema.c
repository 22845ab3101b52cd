/* The tables. A released step never changes: a change is a new step at the end. */
#include <inttypes.h>

#include "base/text.h"
#include "store/internal.h"

#define APPLICATION_ID 0x52444d42 /* "RDMB" */

/* Step N takes a file from version N to N + 1. */
static const char *const steps[] = {
    /* `ended_ms` is NULL until a test is finished. */
    "CREATE TABLE tests (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,"
    "  ended_ms INTEGER, summary TEXT NOT NULL, document TEXT NOT NULL);"
    "CREATE INDEX tests_by_end ON tests (ended_ms);"

    /* A row for each pair of peer and label that finds a test, with '' for any. So every mix of
     * filters is a range of this key, and a page costs the same however long the history is. */
    "CREATE TABLE test_keys (peer TEXT, label TEXT, outcome INTEGER, position INTEGER,"
    "  PRIMARY KEY (peer, label, outcome, position)) WITHOUT ROWID;"
    "CREATE INDEX test_keys_by_position ON test_keys (position);"

    "CREATE TABLE totals (tests INTEGER NOT NULL);"
    "INSERT INTO totals VALUES (0);"
    "CREATE TRIGGER test_added AFTER INSERT ON tests BEGIN"
    "  UPDATE totals SET tests = tests + 1; END;"
    "CREATE TRIGGER test_removed AFTER DELETE ON tests BEGIN"
    "  UPDATE totals SET tests = tests - 1;"
    "  DELETE FROM test_keys WHERE position = old.position; END;",

    "CREATE TABLE sweeps (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,"
    "  ended_ms INTEGER, summary TEXT NOT NULL, document TEXT NOT NULL);"
    "CREATE INDEX sweeps_by_end ON sweeps (ended_ms);"
    "CREATE TABLE sweep_endpoints (sweep INTEGER, endpoint INTEGER, host_index INTEGER,"
    "  host TEXT COLLATE NOCASE, device TEXT, port INTEGER, rail TEXT,"
    "  PRIMARY KEY (sweep, endpoint)) WITHOUT ROWID;"
    /* `sender` and `receiver` are endpoints. */
    "CREATE TABLE sweep_links (sweep INTEGER, link INTEGER, sender INTEGER, receiver INTEGER,"
    "  round INTEGER, retest INTEGER, reverse INTEGER, late INTEGER, verdict TEXT, reason TEXT,"
    "  bits_per_s REAL, p50_ns REAL, p99_ns REAL, loss_ratio REAL, test_id TEXT,"
    "  PRIMARY KEY (sweep, link)) WITHOUT ROWID;"
    "CREATE TRIGGER sweep_removed AFTER DELETE ON sweeps BEGIN"
    "  DELETE FROM sweep_endpoints WHERE sweep = old.position;"
    "  DELETE FROM sweep_links WHERE sweep = old.position; END;",

    /* What each sweep takes up, and what was dropped of it: see store/sweep_trim.h. `characters`
     * is its document's length, `links` its rows, and `cells` what sweep_cells has of it. */
    "CREATE TABLE sweep_sizes (sweep INTEGER PRIMARY KEY, characters INTEGER,"
    "  links INTEGER DEFAULT 0, cells INTEGER DEFAULT 0, stage INTEGER DEFAULT 0,"
    "  next_link INTEGER DEFAULT 0, dropped INTEGER DEFAULT 0);"
    "INSERT INTO sweep_sizes (sweep, characters, links) SELECT position, length(document),"
    "  coalesce((SELECT max(link) + 1 FROM sweep_links WHERE sweep = position), 0) FROM sweeps;"
    "ALTER TABLE sweep_links ADD COLUMN flags INTEGER DEFAULT 0;"
    /* What a map needs of passed links whose rows were dropped: see store/cells.h. */
    "CREATE TABLE sweep_cells (sweep INTEGER, first_link INTEGER, cells BLOB,"
    "  PRIMARY KEY (sweep, first_link));"
    "CREATE TRIGGER sweep_added AFTER INSERT ON sweeps BEGIN"
    "  INSERT INTO sweep_sizes (sweep, characters) VALUES (new.position, length(new.document));"
    "  END;"
    "CREATE TRIGGER sweep_changed AFTER UPDATE ON sweeps BEGIN"
    "  UPDATE sweep_sizes SET characters = length(new.document) WHERE sweep = new.position; END;"
    "CREATE TRIGGER sweep_size_removed AFTER DELETE ON sweeps BEGIN"
    "  DELETE FROM sweep_sizes WHERE sweep = old.position; END;"

    /* What the tests take up. */
    "ALTER TABLE totals ADD COLUMN characters INTEGER;"
    "UPDATE totals SET characters = (SELECT total(length(summary) + length(document)) FROM tests);"
    "CREATE TRIGGER test_size_added AFTER INSERT ON tests BEGIN UPDATE totals"
    "  SET characters = characters + length(new.summary) + length(new.document); END;"
    "CREATE TRIGGER test_size_changed AFTER UPDATE ON tests BEGIN UPDATE totals"
    "  SET characters = characters + length(new.summary) + length(new.document)"
    "  - length(old.summary) - length(old.document); END;"
    "CREATE TRIGGER test_size_removed AFTER DELETE ON tests BEGIN UPDATE totals"
    "  SET characters = characters - length(old.summary) - length(old.document); END;"

    /* One row: how much went to keep the size limit, from when until when. */
    "CREATE TABLE evictions (tests INTEGER, sweeps INTEGER, links INTEGER, first_ms INTEGER,"
    "  last_ms INTEGER);"
    "INSERT INTO evictions VALUES (0, 0, 0, 0, 0);"

    "CREATE TABLE idempotency_keys (created_ms INTEGER, document TEXT NOT NULL);",

    /* The mesh's. `ended_ms` is NULL while one lasts. */
    "CREATE TABLE suspects (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,"
    "  ended_ms INTEGER, document TEXT NOT NULL);"
    "CREATE INDEX suspects_by_end ON suspects (ended_ms);",

    /* `labels` is a link's first flow label times LINK_LABELS_RADIX, plus how many it has; NULL
     * where that was not kept. */
    "ALTER TABLE sweep_links ADD COLUMN labels INTEGER;"
    "ALTER TABLE sweep_links ADD COLUMN failed_labels INTEGER DEFAULT 0;"
    "ALTER TABLE sweep_endpoints ADD COLUMN leaf TEXT;"

    /* The files that sweeps were given, each set once, for as long as a sweep names it. */
    "CREATE TABLE topologies (id TEXT PRIMARY KEY, document TEXT NOT NULL);"
    "CREATE TABLE sweep_topologies (sweep INTEGER PRIMARY KEY, topology TEXT NOT NULL);"
    "CREATE TRIGGER sweep_topology_removed AFTER DELETE ON sweeps BEGIN"
    "  DELETE FROM sweep_topologies WHERE sweep = old.position;"
    "  DELETE FROM topologies WHERE id NOT IN (SELECT topology FROM sweep_topologies); END;",

    /* A port's three counts are NULL where its counters were not read. */
    "ALTER TABLE sweep_links ADD COLUMN measured_ms INTEGER;"
    "ALTER TABLE sweep_links ADD COLUMN link_bits_per_s INTEGER;"
    "ALTER TABLE sweep_links ADD COLUMN sender_loss INTEGER;"
    "ALTER TABLE sweep_links ADD COLUMN sender_damage INTEGER;"
    "ALTER TABLE sweep_links ADD COLUMN sender_flaps INTEGER;"
    "ALTER TABLE sweep_links ADD COLUMN receiver_loss INTEGER;"
    "ALTER TABLE sweep_links ADD COLUMN receiver_damage INTEGER;"
    "ALTER TABLE sweep_links ADD COLUMN receiver_flaps INTEGER;"
    "ALTER TABLE sweep_links ADD COLUMN idle_p50_ns REAL;"
    "ALTER TABLE sweep_links ADD COLUMN idle_p99_ns REAL;"
    "ALTER TABLE sweep_links ADD COLUMN load_bits_per_s REAL;"

    "CREATE TABLE acceptances (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,"
    "  ended_ms INTEGER, summary TEXT NOT NULL, document TEXT NOT NULL);"
    "CREATE TABLE acceptance_hosts (acceptance INTEGER, host TEXT COLLATE NOCASE,"
    "  PRIMARY KEY (acceptance, host)) WITHOUT ROWID;"
    "CREATE TABLE acceptance_sizes (acceptance INTEGER PRIMARY KEY, characters INTEGER);"
    "CREATE TRIGGER acceptance_added AFTER INSERT ON acceptances BEGIN"
    "  INSERT INTO acceptance_sizes VALUES (new.position, length(new.document)); END;"
    "CREATE TRIGGER acceptance_changed AFTER UPDATE ON acceptances BEGIN UPDATE acceptance_sizes"
    "  SET characters = length(new.document) WHERE acceptance = new.position; END;"
    "CREATE TRIGGER acceptance_removed AFTER DELETE ON acceptances BEGIN"
    "  DELETE FROM acceptance_hosts WHERE acceptance = old.position;"
    "  DELETE FROM acceptance_sizes WHERE acceptance = old.position; END;",
};

bool schema_is_usable(struct sql *sql, char *why, size_t size)
{
    int64_t application = sql_integer(sql, 0, "PRAGMA application_id", "");
    int64_t version = sql_integer(sql, 0, "PRAGMA user_version", "");
    bool empty = version == 0 && !sql_integer(sql, 0, "SELECT count(*) FROM sqlite_master", "");
    if (sql_failed(sql))
        return false;
    if (!empty && (application != APPLICATION_ID || version < 1))
        return text_refuse(why, size, "it is another program's database");
    if (version > (int64_t)ARRAY_LENGTH(steps))
        return text_refuse(why, size,
                           "a newer rdmabenchd wrote it (schema version %" PRId64
                           ", this one knows %zu)",
                           version, ARRAY_LENGTH(steps));
    return true;
}

void schema_migrate(struct sql *sql)
{
    size_t version = (size_t)sql_integer(sql, 0, "PRAGMA user_version", "");
    for (; version < ARRAY_LENGTH(steps); version++) {
        char stamp[96];
        text_format(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %zu",
                    APPLICATION_ID, version + 1);
        sql_script(sql, steps[version]);
        sql_script(sql, stamp);
    }
    /* In memory, so that reading needs no room on the disk. */
    sql_script(sql, "CREATE TEMP TABLE sweep_reads (sweep INTEGER PRIMARY KEY, read_ms INTEGER)");
}
