"""The RSD language: its markup, expressions and formatters, and an interpreter that is handed the call that fetches."""
