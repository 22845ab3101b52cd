-- What schema version 3 made of history-v2.sql. Every later version must open it, so it never changes.
PRAGMA user_version = 3;
CREATE TABLE sweep_sizes (sweep INTEGER PRIMARY KEY, characters INTEGER, links INTEGER DEFAULT 0, cells INTEGER DEFAULT 0, stage INTEGER DEFAULT 0, next_link INTEGER DEFAULT 0, dropped INTEGER DEFAULT 0);
INSERT INTO sweep_sizes (sweep, characters, links) SELECT position, length(document), coalesce((SELECT max(link) + 1 FROM sweep_links WHERE sweep = position), 0) FROM sweeps;
ALTER TABLE sweep_links ADD COLUMN flags INTEGER DEFAULT 0;
CREATE TABLE sweep_cells (sweep INTEGER, first_link INTEGER, cells BLOB, PRIMARY KEY (sweep, first_link));
CREATE TRIGGER sweep_added AFTER INSERT ON sweeps BEGIN INSERT INTO sweep_sizes (sweep, characters) VALUES (new.position, length(new.document)); END;
CREATE TRIGGER sweep_changed AFTER UPDATE ON sweeps BEGIN UPDATE sweep_sizes SET characters = length(new.document) WHERE sweep = new.position; END;
CREATE TRIGGER sweep_size_removed AFTER DELETE ON sweeps BEGIN DELETE FROM sweep_sizes WHERE sweep = old.position; END;
ALTER TABLE totals ADD COLUMN characters INTEGER;
UPDATE totals SET characters = (SELECT total(length(summary) + length(document)) FROM tests);
CREATE TRIGGER test_size_added AFTER INSERT ON tests BEGIN UPDATE totals SET characters = characters + length(new.summary) + length(new.document); END;
CREATE TRIGGER test_size_changed AFTER UPDATE ON tests BEGIN UPDATE totals SET characters = characters + length(new.summary) + length(new.document) - length(old.summary) - length(old.document); END;
CREATE TRIGGER test_size_removed AFTER DELETE ON tests BEGIN UPDATE totals SET characters = characters - length(old.summary) - length(old.document); END;
CREATE TABLE evictions (tests INTEGER, sweeps INTEGER, links INTEGER, first_ms INTEGER, last_ms INTEGER);
INSERT INTO evictions VALUES (0, 0, 0, 0, 0);
CREATE TABLE idempotency_keys (created_ms INTEGER, document TEXT NOT NULL);
UPDATE sweep_links SET flags = 1 WHERE verdict = 'pass';
