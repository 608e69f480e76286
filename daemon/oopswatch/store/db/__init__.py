"""SQLite itself: opening, migrating and repairing the database, and its threads."""
