BEGIN TRANSACTION;
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
INSERT INTO "facts" VALUES('key e776509920c25d48','reads');
INSERT INTO "facts" VALUES('page_url dfe24e29d37bba0f','https://photos.example/frozen-bucket/guests/index.html');
INSERT INTO "facts" VALUES('page_days dfe24e29d37bba0f',30);
INSERT INTO "facts" VALUES('previews_closed dfe24e29d37bba0f',NULL);
CREATE TABLE members (
    sha256 TEXT, token TEXT, stem TEXT, extension TEXT,
    source BLOB,  -- of a file that had not been picked up when its link was shown
    removed INTEGER NOT NULL DEFAULT 0,
    UNIQUE (sha256, token)
);
CREATE TABLE pages (
    token TEXT PRIMARY KEY, stand_id TEXT, bucket TEXT,
    day INTEGER,  -- in the link, if the date was known
    look TEXT, manifest BLOB, missing TEXT NOT NULL DEFAULT '[]',
    published_at REAL,  -- first, by the server's clock
    open INTEGER NOT NULL DEFAULT 1  -- it may still change
);
CREATE INDEX pages_open ON pages (open) WHERE open;
CREATE INDEX members_by_page ON members (token);
COMMIT;
PRAGMA user_version = 1;
PRAGMA journal_mode = wal;
