"""Other Python libraries' ways into API tables. Each needs its extra, and nothing else in the package imports it."""
