"""API tables become plain tables in an SQLite file.

Rows are first fetched into a file of their own (`stage`), and only a complete set is published, in one transaction.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta

from apivtab.errors import OptionError
from apivtab.profile import GivenOptions, ProfileSource
from apivtab.sqlite.connection import Connection, connect
from apivtab.sync.report import Progress, Report, TableReport

__all__ = ["Progress", "Report", "TableReport", "sync"]


def sync(
    profile: ProfileSource | Connection,
    into: str | os.PathLike[str],
    tables: str | Iterable[str] | None = None,
    options: GivenOptions = None,
    *,
    where: str | None = None,
    query: str | None = None,
    name: str | None = None,
    key: str | Iterable[str] | None = None,
    incremental: str | None = None,
    lookback: str | float | timedelta | None = None,
    each: Mapping[str, str | Iterable[object]] | None = None,
    refresh: bool = False,
    resume: bool = False,
    replace: bool = False,
    same_account: bool = False,
    wait: float = 60,
    progress: Callable[[Progress], None] | None = None,
) -> Report:
    """Copies `tables` (all by default), or the result of `query` as `name`, into the SQLite file `into`.

    The keywords are the options of `apivtab sync`. A table that fails keeps its last good copy, and the others go on.
    Then the first failure is raised: it names every table that failed, and its `report` is the whole Report.
    """
    from apivtab.sync.request import Request, names
    from apivtab.sync.run import run

    request = Request(
        tables=names(tables) or (),
        where=where,
        query=query,
        name=name,
        key=names(key),
        incremental=incremental,
        lookback=lookback,
        each=each or {},
        refresh=refresh,
        resume=resume,
        replace=replace,
        same_account=same_account,
        wait=wait,
        progress=progress,
    )
    if not isinstance(profile, Connection):
        with connect(profile, options) as connection:
            return run(connection, into, request)
    if options:
        raise OptionError("an open connection has its options already. Give them to connect() or attach().")
    return run(profile, into, request)
