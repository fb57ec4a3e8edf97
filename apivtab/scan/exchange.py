"""One call of a script, ready to make the request for any page and to read its reply."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from apivtab.http import Client, Reply, Request
from apivtab.paging import Pager, Position, read_rules
from apivtab.profile import Column, Endpoint, Options, Profile
from apivtab.profile.settings import PAGING_SETTINGS, ROW_PATH_SETTINGS, RULE_SETTINGS
from apivtab.scan.page_values import PageValues
from apivtab.scan.pages import Pages, Read, format_of, shape_of
from apivtab.scan.replies import Delivery, Order
from apivtab.scan.requests import Requests
from apivtab.scan.variables import Variables
from apivtab.script.host import Call


class Context(Struct, frozen=True):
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
        self._call = call
        self._requests = requests
        settings = self.settings = _settings_of(call, requests.settings, context.endpoint, context.profile.options)
        options = context.profile.options
        self.local_file = self._requests.local_file()
        self.pager = Pager(read_rules(settings)) if self.local_file else self._requests.pager(settings)
        shape = shape_of(call, settings, self.pager, wanted, context.endpoint.paths)
        self._page_values = PageValues(call, shape.fields, context.endpoint.usage.columns)
        self.pages = Pages(self._page_values.widened(shape), self.pager, options.secrets.redact)

    def order(self, position: Position) -> Order:
        context = self._context
        request = self._requests.at(self.pager, position, self.settings["format"])
        retry_when = self.pages.asks_for_retry if self.pager.rules.retries else None
        return Order(context.client, request, retry_when, self.pages.reader, not self._call.primary, self._unread)

    def read(self, request: Request, delivery: Delivery, may_be_absent: bool) -> Read:
        reply, read = delivery.reply, None
        try:
            if reply.ok:
                read = self.pages.read(reply, delivery.page)
                read = replace(read, rows=self._page_values.added_to(read.rows, read.facts))
            elif reply.status == 404 and may_be_absent and self._is_absence(request, reply):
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

    def _is_absence(self, request: Request, reply: Reply) -> bool:
        rule = self.pager.rules.notfound
        is_allowed = rule == "empty" or (rule == "end" and not self._is_first(request))
        return is_allowed and not self.pages.reports_failure(reply)

    def _is_first(self, request: Request) -> bool:
        first = self._requests.at(self.pager, self.pager.start, self.settings["format"])
        return (request.url, request.body) == (first.url, first.body)

    def _unread(self, request: Request, reply: Reply) -> None:
        self._context.announce(self._context.endpoint.name, request, reply, 0, None)


def _settings_of(call: Call, own: Mapping[str, str], endpoint: Endpoint, options: Options) -> dict[str, str]:
    """The script's settings, and the options that stand in for those it lacks."""
    usage = endpoint.usage
    # SubRepeatElement#2 belongs to RepeatElement#2, and a row path inside another is joined to it.
    settings = {
        f"repeatelement#{name}" if name.startswith("subrepeatelement#") and text.startswith(("/", "$")) else name: text
        for name, text in own.items()
    }
    sets_address = "uri" in usage.assigned
    has_row_path = any(name.partition("#")[0] in ROW_PATH_SETTINGS for name in settings)
    names: tuple[str, ...] = RULE_SETTINGS if call.filtered or call.primary else ()
    if call.filtered:
        names += ("datamodel", *(() if has_row_path else ROW_PATH_SETTINGS), *(() if sets_address else PAGING_SETTINGS))
    for name in names:
        if name not in usage.options_read and (value := options.get(name)):
            settings.setdefault(name, value)
    general = None if "format" in (*usage.options_read, *endpoint.placeholders) else options.get("format")
    settings["format"] = format_of(call, settings.get("format"), general, sets_address)
    return settings
