"""Tells Superset that `apivtab://` speaks SQLite's SQL. Without it, charts have no time grains and miss a first day."""

import datetime
from typing import Any

from superset.db_engine_specs.sqlite import SqliteEngineSpec
from superset.sql.parse import SQLGLOT_DIALECTS

from apivtab.integrations.sqlalchemy.column_types import write_day, write_instant

SQLGLOT_DIALECTS.setdefault("apivtab", SQLGLOT_DIALECTS["sqlite"])


class EngineSpec(SqliteEngineSpec):  # type: ignore[misc]
    engine = "apivtab"
    engine_name = "apivtab"
    default_driver = "apsw"
    sqlalchemy_uri_placeholder = "apivtab://:token@profile?option=value"

    @classmethod
    def convert_dttm(cls, target_type: str, dttm: datetime.datetime, db_extra: dict[str, Any] | None = None) -> str:
        is_day = target_type.upper().split()[:1] == ["DATE"]
        return f"'{write_day(dttm) if is_day else write_instant(dttm)}'"
