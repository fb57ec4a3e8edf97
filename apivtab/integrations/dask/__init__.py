"""A query as a lazy Dask DataFrame, for backfills that outgrow one machine."""

from apivtab.integrations.dask.frame import read_sql

__all__ = ["read_sql"]
