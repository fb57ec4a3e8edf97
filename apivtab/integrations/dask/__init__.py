"""A query as a lazy Dask DataFrame, for backfills that outgrow one machine."""

try:
    from apivtab.integrations.dask.frame import read_sql
except ModuleNotFoundError as error:
    error.add_note("The Dask reader needs its extra. Install it with: pip install 'apivtab[dask]'")
    raise

__all__ = ["read_sql"]
