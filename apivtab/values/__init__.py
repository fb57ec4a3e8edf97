"""Types and dates, text that remembers where it came from, and secrets."""
