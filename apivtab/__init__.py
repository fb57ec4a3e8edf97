"""Query any JSON or XML web API as SQLite tables."""
