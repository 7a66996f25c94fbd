PRAGMA application_id = 1717789036;
PRAGMA user_version = 1;
CREATE TABLE tools (revision INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, requests TEXT NOT NULL, counts TEXT NOT NULL);
CREATE TABLE vectors (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, vector BLOB NOT NULL);
INSERT INTO tools VALUES (4, 'transfer', '["Empty my piggybank"]', '{"calls": 3, "error invalid_arguments": 2, "invalid amount": 2}');
