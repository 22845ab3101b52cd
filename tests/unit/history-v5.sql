-- What schema version 5 made of history-v4.sql. Every later version must open it, so it never changes.
PRAGMA user_version = 5;
ALTER TABLE sweep_links ADD COLUMN labels INTEGER;
ALTER TABLE sweep_links ADD COLUMN failed_labels INTEGER DEFAULT 0;
ALTER TABLE sweep_endpoints ADD COLUMN leaf TEXT;
CREATE TABLE topologies (id TEXT PRIMARY KEY, document TEXT NOT NULL);
CREATE TABLE sweep_topologies (sweep INTEGER PRIMARY KEY, topology TEXT NOT NULL);
CREATE TRIGGER sweep_topology_removed AFTER DELETE ON sweeps BEGIN DELETE FROM sweep_topologies WHERE sweep = old.position; DELETE FROM topologies WHERE id NOT IN (SELECT topology FROM sweep_topologies); END;
