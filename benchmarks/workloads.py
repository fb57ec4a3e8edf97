"""What is measured, and the target of each."""

from typing import NamedTuple

CHILDREN_EACH = 5
_QUICK_PAGES, _QUICK_PAGE_SIZE, _QUICK_KEYS = 4, 20, 6


class Api(NamedTuple):
    """A list at /items, and at /items/KEY/children a few more records for each key."""

    rows: int = 100_000
    page_size: int = 1000
    paging: str = "offset"
    shape: str = "orders"
    format: str = "json"
    delay: float = 0
    requests_per_second: int = 0


class Workload(NamedTuple):
    """`route` is how apivtab is used: python, loop, csv, sync, shell, start or start-cli.

    `keys` is the count of parents whose children are read, and `reads` the columns that a script needs, if not all.
    The targets are `speedup` over the script, `megabytes` at most, and exactly `requests`. Against the workload
    named by `smaller`, memory must be flat if there is a `megabytes`, and else time must grow as the rows do.
    """

    name: str
    title: str
    api: Api
    sql: str = "SELECT * FROM items"
    route: str = "python"
    keys: int = 0
    reads: tuple[str, ...] = ()
    speedup: float = 0
    megabytes: int = 0
    requests: int = 0
    smaller: str = ""
    rivals: bool = False

    def quick(self) -> "Workload":
        """Small enough to check the rows in a moment. Its figures mean nothing, so it has no targets."""
        size = min(self.api.page_size, _QUICK_PAGE_SIZE)
        rows = min(self.api.rows, size * _QUICK_PAGES)
        api = self.api._replace(rows=rows, page_size=size, delay=self.api.delay / 10)
        keys = min(self.keys, _QUICK_KEYS)
        return self._replace(api=api, keys=keys, speedup=0, megabytes=0, requests=0, smaller="")

    @property
    def query(self) -> str:
        return self.sql.format(keys=", ".join(map(str, range(1, self.keys + 1))), count=self.keys)


_SLOW = Api(rows=10_000, page_size=100, delay=0.05)
_DATES = Api(shape="dates")
_GROUP = "SELECT status, country, count(*), round(sum(amount), 2) FROM items GROUP BY 1, 2 ORDER BY 1, 2"
_GROUPED = ("status", "country", "amount")
_WHERE = "SELECT * FROM items WHERE status <> 'new'"
_JOIN = "SELECT c.* FROM keys k JOIN children c ON c.parent_id = k.id"
_API_JOIN = "SELECT i.status, c.* FROM items i JOIN children c ON c.parent_id = i.id WHERE i.id <= {count}"
_IN = "SELECT * FROM children WHERE parent_id IN ({keys})"
_SELF_JOIN = "SELECT a.id, b.reference FROM items a JOIN items b ON b.id = a.parent_id ORDER BY a.id"
_SELF_JOINED = ("id", "parent_id", "reference")
_BY_DATE = "SELECT id, updated FROM items WHERE updated >= '2021-01-01 00:00:00' ORDER BY updated, id"
_FIRST = "SELECT id FROM items LIMIT 1"

_UNTUNED = {
    "wide": ("10,000 rows of 201 columns", Api(10_000, 200, shape="wide")),
    "sparse": ("100,000 rows of 61 columns, 90% missing", Api(shape="sparse")),
    "text": ("5,000 rows of 20 kB of text", Api(5000, 50, shape="text")),
    "tiny": ("2,000 pages of 5 rows", Api(10_000, 5)),
    "huge": ("One reply of 200 MB", Api(400_000, 400_000)),
}

# fmt: off
_ALL = [
    Workload("select", "`SELECT *`, 100,000 rows, 1,000 a page", Api(), speedup=2.5, rivals=True),
    Workload("loop", "The same, row by row from the cursor", Api(), route="loop", speedup=2.5),
    Workload("linked", "The same, paged by cursor", Api(paging="cursor"), speedup=2.5),
    Workload("group", "GROUP BY on 3 of the 12 columns", Api(), _GROUP, speedup=4.5, rivals=True),
    Workload("group-narrow", "The same, if the script loads only those 3", Api(), _GROUP, reads=_GROUPED, speedup=2),
    Workload("where", "`SELECT *` with a WHERE that keeps 4 rows in 5", Api(), _WHERE, speedup=2),
    Workload("xml", "`SELECT *` from XML, 30,000 rows", Api(30_000, format="xml"), speedup=2),
    Workload("dates", "`SELECT *` with 4 columns of dates", _DATES, speedup=2.5),
    Workload("by-date", "WHERE and ORDER BY on a datetime", _DATES, _BY_DATE, reads=("id", "updated"), speedup=2.5),
    Workload("offset", "100 pages by offset, 50 ms a reply", _SLOW, speedup=9, rivals=True),
    Workload("page", "The same, by page number", _SLOW._replace(paging="page"), speedup=9),
    Workload("scripted", "The same, by a scripted `rows@next`", _SLOW._replace(paging="scripted"), speedup=9),
    Workload("cursor", "50 pages of 2,000 by cursor, 20 ms a reply", Api(page_size=2000, paging="cursor", delay=0.02)),
    Workload("limited", "100 pages, 50 ms a reply, 50 a second allowed", _SLOW._replace(requests_per_second=50)),
    Workload("join", "Join of 200 local keys to a child endpoint, 50 ms a reply", _SLOW, _JOIN, keys=200,
             speedup=11, requests=200, rivals=True),
    Workload("api-join", "The same, with the keys from an API table", _SLOW._replace(rows=200), _API_JOIN, keys=200,
             speedup=11, requests=202),
    Workload("in", "The same, as an IN list", _SLOW, _IN, keys=200, speedup=11, requests=200),
    Workload("self-join", "Self-join of 20,000 rows", Api(20_000), _SELF_JOIN, reads=_SELF_JOINED, requests=20),
    Workload("self-join-4x", "The same, 80,000 rows", Api(80_000), _SELF_JOIN, reads=_SELF_JOINED, requests=80,
             smaller="self-join"),
    Workload("start", "Start to first row, in Python", Api(10, 10), _FIRST, "start", speedup=0.7, requests=1),
    Workload("start-cli", "The same, by `apivtab query`", Api(10, 10), _FIRST, "start-cli", speedup=0.7,
             requests=1),
    Workload("csv", "500,000 rows to CSV", Api(500_000), route="csv", megabytes=100),
    Workload("csv-10x", "The same, 5,000,000 rows", Api(5_000_000), route="csv", megabytes=100, smaller="csv"),
    Workload("sync", "`sync` of 100,000 rows into a file", Api(), route="sync", speedup=3),
    Workload("sync-10x", "The same, 1,000,000 rows", Api(1_000_000), route="sync", megabytes=100, smaller="sync"),
    Workload("shell", "GROUP BY in the stock `sqlite3` shell, with start-up", Api(), _GROUP, "shell", speedup=3.5),
    *(Workload(name, title, api) for name, (title, api) in _UNTUNED.items()),
    *(Workload(f"{name}-csv", f"{title}, to CSV", api, route="csv") for name, (title, api) in _UNTUNED.items()),
]
# fmt: on

WORKLOADS = {workload.name: workload for workload in _ALL}


def named(name: str, quick: bool) -> Workload:
    return WORKLOADS[name].quick() if quick else WORKLOADS[name]
