-- A dump of marks.db as version 0.1 wrote it. Never change it: every later release must open it.
BEGIN TRANSACTION;
CREATE TABLE marks (
        id INTEGER PRIMARY KEY, source TEXT NOT NULL, is_right INTEGER NOT NULL, body TEXT NOT NULL
    );
INSERT INTO "marks" VALUES(1,'source',0,'{"v":1,"type":"new","time":1798852141.701211,"camera":"door","id":1,"label":"person","score":0.9,"top_score":0.9,"box":[140.0,80.0,180.0,160.0],"start_time":1798852141.7012057,"end_time":null,"velocity":[0,0],"stationary":false,"zones":[],"dwell":{},"crossed":[],"approaching":false,"time_to_contact":null,"distance":null,"log":"7475ffce059ff46c","seq":1}');
CREATE TABLE pictures (
        number INTEGER PRIMARY KEY, object INTEGER NOT NULL, box TEXT NOT NULL, jpeg BLOB NOT NULL
    );
INSERT INTO "pictures" VALUES(1,1,'[1,2,3,4]',X'6A706567');
CREATE INDEX pictures_by_object ON pictures (object)
    ;
COMMIT;
PRAGMA user_version = 1;
