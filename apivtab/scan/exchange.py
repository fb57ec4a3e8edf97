"""One call of a script, ready to make the request for any page and to read its reply."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from apivtab.http import Client, Reply, Request
from apivtab.paging import Pager, Position, read_rules
from apivtab.profile import Column, Endpoint, Profile
from apivtab.scan.pages import Pages, Read, format_of, shape_of
from apivtab.scan.replies import Delivery, Order
from apivtab.scan.requests import Requests
from apivtab.scan.variables import Variables
from apivtab.script.host import Call

# Settings that the options give where the script does not.
_FROM_OPTIONS = ("datamodel",)
_ROW_PATH_OPTIONS = ("xpath", "jsonpath")
_PAGING_OPTIONS = (
    *(
        "enablepaging",
        "pageurlpath",
        "pageurlbase",
        "pagetokenpath",
        "pagetokenparam",
        "pageoffsetparam",
        "pagenumberparam",
    ),
    *(
        "pagelastpath",
        "pagesizeparam",
        "pagesize",
        "pagetotalpath",
        "hasmorepath",
        "errorpath",
        "retrypath",
        "notfound",
    ),
    *("onrepeat", "onshort", "onemptypage", "onemptycursor", "onmissingrows", "onbadreply", "onfailure"),
)


class Context(NamedTuple):
    """What all scans of a table share within a statement."""

    profile: Profile
    endpoint: Endpoint
    client: Client
    variables: Variables
    announce: Callable[[str, Request, Reply, int, int | None], None]
    stored_secret: Callable[[str], str | None]


class Exchange:
    def __init__(self, context: Context, call: Call, requests: Requests, wanted: Sequence[Column]) -> None:
        self._context = context
        options, usage = context.profile.options, context.endpoint.usage
        self._call = call
        self._requests = requests
        settings = self.settings = dict(self._requests.settings)
        sets_address = "uri" in usage.assigned
        has_row_path = any(name.partition("#")[0] in ("repeatelement", *_ROW_PATH_OPTIONS) for name in settings)
        names = (
            *_FROM_OPTIONS,
            *(() if has_row_path else _ROW_PATH_OPTIONS),
            *(() if sets_address else _PAGING_OPTIONS),
        )
        for name in names if call.primary else ():
            if name not in usage.options_read and (value := options.get(name)):
                settings.setdefault(name, value)
        general = None if "format" in (*usage.options_read, *context.endpoint.placeholders) else options.get("format")
        settings["format"] = format_of(call, settings.get("format"), general, sets_address)
        self.local_file = self._requests.local_file()
        self.pager = Pager(read_rules(settings)) if self.local_file else self._requests.pager(settings)
        self.pages = Pages(
            shape_of(call, settings, self.pager, wanted, context.endpoint.paths), self.pager, options.secrets.redact
        )

    def order(self, position: Position) -> Order:
        context = self._context
        request = self._requests.at(self.pager, position, self.settings["format"])
        retry_when = self.pages.asks_for_retry if self.pager.rules.retries else None
        return Order(context.client, request, retry_when, self.pages.reader, not self._call.emits, self._unread)

    def read(self, request: Request, delivery: Delivery, may_be_absent: bool) -> Read:
        reply, read = delivery.reply, None
        try:
            if reply.ok:
                read = self.pages.read(reply, delivery.page)
            elif (
                reply.status == 404
                and may_be_absent
                and self.pager.rules.notfound == "empty"
                and not self.pages.reports_failure(reply)
            ):
                read = self.pages.empty(reply)
            else:
                raise self._context.client.failure(request, reply)
            return read
        finally:
            if delivery.is_fresh:
                total = read.facts.count_at(self.pager.total_path) if read and self._call.primary else None
                self._context.announce(
                    self._context.endpoint.name, request, reply, len(read.rows) if read else 0, total
                )

    def _unread(self, request: Request, reply: Reply) -> None:
        self._context.announce(self._context.endpoint.name, request, reply, 0, None)
