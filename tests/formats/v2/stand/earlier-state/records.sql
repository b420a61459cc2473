BEGIN TRANSACTION;
CREATE TABLE erased (sha256 TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE photos (
        sha256 TEXT PRIMARY KEY, size INTEGER, extension TEXT, taken_ms INTEGER, original_name TEXT, camera TEXT,
        stand_id TEXT, bucket TEXT, event TEXT, full_prefix TEXT, low_prefix TEXT,
        key TEXT, seen_at REAL, stored INTEGER NOT NULL DEFAULT 0
    , series TEXT NOT NULL DEFAULT '', style TEXT, arrival TEXT, preview_stored INTEGER NOT NULL DEFAULT 0, withdrawn INTEGER NOT NULL DEFAULT 0, kept_bytes INTEGER NOT NULL DEFAULT 0, progress TEXT NOT NULL DEFAULT '', repeated_in TEXT, booked INTEGER NOT NULL DEFAULT 0);
CREATE TABLE shots (
        id TEXT PRIMARY KEY, sha256 TEXT, folder BLOB, name BLOB, stamp TEXT, seen_at REAL,
        proven_at REAL,  -- by the server's clock
        done INTEGER NOT NULL DEFAULT 0,
        filed BLOB  -- the path in processed/
    );
CREATE INDEX photos_by_camera ON photos (event, camera, stored, seen_at);
CREATE INDEX shots_by_photo ON shots (sha256);
CREATE INDEX shots_waiting ON shots (done) WHERE done = 0;
CREATE INDEX photos_by_series ON photos (series);
CREATE INDEX photos_withdrawn ON photos (withdrawn) WHERE withdrawn;
CREATE INDEX photos_repeated ON photos (repeated_in) WHERE repeated_in NOT NULL;
COMMIT;
PRAGMA user_version = 3;
PRAGMA journal_mode = wal;
