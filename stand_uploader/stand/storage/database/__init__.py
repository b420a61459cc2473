"""The stand's three SQLite files: the records, the ledger and the guests' records. All SQL is in this package."""
