"""The SQLAlchemy dialect `apivtab://`, for SQLAlchemy 1.4 and 2."""

from apivtab.integrations.sqlalchemy.dialect import Dialect

__all__ = ["Dialect"]
