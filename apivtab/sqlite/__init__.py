"""Thin adapters from SQLite to the scans: the apsw virtual table, the DB-API and the loadable extension."""
