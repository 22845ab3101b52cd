-- A history as schema version 1 wrote it. Every later version must open it, so it never changes.
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = 1380207938;
PRAGMA user_version = 1;

CREATE TABLE tests (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,
  ended_ms INTEGER, summary TEXT NOT NULL, document TEXT NOT NULL);
CREATE INDEX tests_by_end ON tests (ended_ms);
CREATE TABLE test_keys (peer TEXT, label TEXT, outcome INTEGER, position INTEGER,
  PRIMARY KEY (peer, label, outcome, position)) WITHOUT ROWID;
CREATE INDEX test_keys_by_position ON test_keys (position);
CREATE TABLE totals (tests INTEGER NOT NULL);
INSERT INTO totals VALUES (0);
CREATE TRIGGER test_added AFTER INSERT ON tests BEGIN
  UPDATE totals SET tests = tests + 1; END;
CREATE TRIGGER test_removed AFTER DELETE ON tests BEGIN
  UPDATE totals SET tests = tests - 1;
  DELETE FROM test_keys WHERE position = old.position; END;

INSERT INTO tests VALUES
  (1809638400000000, 'first', 1767225002000, '{"id":"first","state":"completed","verdict":"pass"}',
   '{"id":"first","state":"completed","verdict":"pass","request":{"peer":"node2","labels":{"rack":"r1"}}}'),
  (1809638410240000, 'second', NULL, '{"id":"second","state":"running","verdict":null}',
   '{"id":"second","state":"running","verdict":null,"request":{"peer":"node2","labels":{}}}');
INSERT INTO test_keys VALUES
  ('', '', 12, 1809638400000000), ('node2', '', 12, 1809638400000000),
  ('', 'rack', 12, 1809638400000000), ('node2', 'rack', 12, 1809638400000000),
  ('', 'rack=r1', 12, 1809638400000000), ('node2', 'rack=r1', 12, 1809638400000000),
  ('', '', 11, 1809638410240000), ('node2', '', 11, 1809638410240000);
