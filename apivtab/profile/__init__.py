"""Files and options become immutable endpoints: their columns, and what they can push down."""
