-- What schema version 4 made of history-v3.sql. Every later version must open it, so it never changes.
PRAGMA user_version = 4;
CREATE TABLE suspects (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, ended_ms INTEGER, document TEXT NOT NULL);
CREATE INDEX suspects_by_end ON suspects (ended_ms);
