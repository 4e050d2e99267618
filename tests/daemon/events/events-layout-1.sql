-- A dump of events.db as version 0.1 wrote it. Never change it: every later release must open it.
BEGIN TRANSACTION;
CREATE TABLE events (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, type TEXT NOT NULL, camera TEXT NOT NULL,
        label TEXT, zones TEXT, topic TEXT NOT NULL, body TEXT NOT NULL
    );
INSERT INTO "events" VALUES(1,1.79885214170121097562e+09,'new','door','person',NULL,'object/door/person/','{"v":1,"type":"new","time":1798852141.701211,"camera":"door","id":1,"label":"person","score":0.9,"top_score":0.9,"box":[140.0,80.0,180.0,160.0],"start_time":1798852141.7012057,"end_time":null,"velocity":[0,0],"stationary":false,"zones":[],"dwell":{},"crossed":[],"approaching":false,"time_to_contact":null,"distance":null,"log":"7475ffce059ff46c","seq":1}');
CREATE TABLE log (id TEXT NOT NULL);
INSERT INTO "log" VALUES('7475ffce059ff46c');
CREATE TABLE objects (
        id INTEGER PRIMARY KEY, source TEXT NOT NULL, camera TEXT NOT NULL, open INTEGER NOT NULL,
        seq INTEGER NOT NULL, body TEXT NOT NULL
    );
INSERT INTO "objects" VALUES(1,'source','door',1,1,'{"v":1,"type":"new","time":1798852141.701211,"camera":"door","id":1,"label":"person","score":0.9,"top_score":0.9,"box":[140.0,80.0,180.0,160.0],"start_time":1798852141.7012057,"end_time":null,"velocity":[0,0],"stationary":false,"zones":[],"dwell":{},"crossed":[],"approaching":false,"time_to_contact":null,"distance":null,"log":"7475ffce059ff46c","seq":1}');
CREATE TABLE pictures (
        number INTEGER PRIMARY KEY, object INTEGER NOT NULL, box TEXT NOT NULL, jpeg BLOB NOT NULL
    );
INSERT INTO "pictures" VALUES(1,1,'[1,2,3,4]',X'6A706567');
CREATE INDEX events_searched ON events (time, camera, label, zones, type);
CREATE INDEX objects_by_age ON objects (open, seq);
CREATE INDEX objects_by_camera ON objects (camera);
CREATE INDEX pictures_by_object ON pictures (object);
CREATE TRIGGER object_removed AFTER DELETE ON objects
    BEGIN DELETE FROM pictures WHERE object = old.id; END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('events',1);
COMMIT;
PRAGMA user_version = 1;
