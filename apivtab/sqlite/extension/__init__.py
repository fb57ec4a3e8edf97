"""API tables in any SQLite client: a small C library, in shim/, carries SQLite's calls to a Python worker."""
