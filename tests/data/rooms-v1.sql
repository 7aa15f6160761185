-- A data folder of version 1, as it was left by a crash. Every later release has to open it.
PRAGMA user_version = 1;
CREATE TABLE rooms (id TEXT PRIMARY KEY, host TEXT UNIQUE, speaker TEXT UNIQUE, viewer TEXT UNIQUE, record TEXT);
CREATE TABLE lines (room TEXT REFERENCES rooms ON DELETE CASCADE, id INTEGER, line TEXT, PRIMARY KEY (room, id));
INSERT INTO rooms VALUES ('r', 'host-key', 'speaker-key', 'viewer-key', '{"title": "Meeting",
  "languages": ["en", "de"], "glossary": [{"": "Sintra"}], "may_fetch": false, "id": "r",
  "keys": {"host": "host-key", "speaker": "speaker-key", "viewer": "viewer-key"},
  "created_at": 1798891200.0, "began_at": 1798891260.0, "ended": false}');
INSERT INTO lines VALUES ('r', 0, '["A", "en", 0.9, 2.2, {
  "en": [" Good morning.", [[" Good", 1.2, 1.5, 0.9], [" morning.", 1.5, 2.0, 0.8]]],
  "de": [" Guten Morgen.", [[" Guten", 1.2, 1.6, 0.9], [" Morgen.", 1.6, 2.0, 0.9]]]}, true, ["de", "en"]]');
INSERT INTO lines VALUES ('r', 1, '["B", "de", 4.0, 5.5, {"de": [" Die Bibliothek", []]}, false, []]');
