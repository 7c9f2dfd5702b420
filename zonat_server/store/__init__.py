"""The SQLite store: all SQL, the schema and its migrations."""
