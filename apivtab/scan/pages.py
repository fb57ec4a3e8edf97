"""Turns one reply into a page of rows, or into the error that it stands for."""

import re
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter

from msgspec import Struct

from apivtab.documents import Field, Page, Shape, lookup, reader_for, server_message
from apivtab.errors import NotSupportedError, ProfileError, ReplyError
from apivtab.http import Reply
from apivtab.paging import Facts, Pager
from apivtab.paging.facts import is_header
from apivtab.paging.rules import Signal
from apivtab.profile import Column
from apivtab.profile.settings import ROW_PATH_SETTINGS
from apivtab.script.host import Call
from apivtab.script.items import Row

FORMATS = ("json", "xml", "csv", "ndjson")
_SHOWN_CHARACTERS = 500


class Read(Struct, frozen=True):
    rows: list[Row]
    facts: Facts
    digest: Callable[[], bytes]


def shape_of(
    call: Call, settings: Mapping[str, str], pager: Pager, wanted: Sequence[Column], paths: Mapping[str, str]
) -> Shape:
    """`settings` has its format decided. `paths` are those of all the table's columns."""
    model = settings.get("datamodel", "document").lower()
    if model not in ("document", "flatteneddocuments"):
        raise NotSupportedError(
            f"{call.place}: DataModel={settings['datamodel']} is not supported. Use Document or FlattenedDocuments."
        )
    row_paths = next((found for name in ROW_PATH_SETTINGS if (found := _listed(settings, name))), ())
    columns = (
        [Field(call.mapped.get(c.name.lower()) or c.path or c.name, c.kind, c.aggregate) for c in wanted]
        if call.emits
        else []
    )
    declared = {**paths, **{name: path for name, path in call.mapped.items() if name in paths}}
    signals = (signal.path for signal in pager.rules.errors if not is_header(signal.path))
    return Shape(
        format=settings["format"],
        row_paths=row_paths,
        sub_path=settings.get("subrepeatelement"),
        flatten=model == "flatteneddocuments",
        fields=(*columns, *map(Field, call.fields)),
        declared=tuple(declared.values()) if call.emits else call.fields,
        facts=(*pager.reply_paths, *signals),
    )


def _listed(settings: Mapping[str, str], stem: str) -> tuple[str, ...]:
    return tuple(text for name, text in settings.items() if name.partition("#")[0] == stem)


class Pages:
    def __init__(self, shape: Shape, pager: Pager, redact: Callable[[str], str]) -> None:
        self.reader = reader_for(shape)
        self._shape = shape
        self._pager = pager
        self._rules = pager.rules
        self._redact = redact
        self._row_path = ";".join(shape.row_paths).strip("; ")
        is_one_path = not (shape.flatten or shape.sub_path or re.search(r"[;?]|\[-?\d*:", self._row_path))
        self._may_be_wrapped = is_one_path and pager.size != 1

    def asks_for_retry(self, reply: Reply) -> bool:
        return self._raised(self._rules.retries, reply) is not None

    def empty(self, reply: Reply) -> Read:
        return Read([], Facts(reply.url, reply.headers, 0, {}), bytes)

    def read(self, reply: Reply, page: Page | None) -> Read:
        """Reads a reply whose status is a success."""
        rules = self._rules
        if reply.status == 204:
            return self.empty(reply)
        try:
            if reply.status == 206 and str(reply.headers.get("content-range")).lower().startswith("bytes"):
                raise ReplyError("the server sent only a part of the reply (status 206).")
            page = page or self.reader.read(reply.body, reply.charset, redact=self._redact)
        except ReplyError as error:
            if rules.onbadreply == "empty":
                return self.empty(reply)
            raise ReplyError(f"{reply.url}: {error}", reply.status) from None
        # In [{"items": [...]}] the outer list only wraps the page, and the server counts the items.
        self._may_be_wrapped &= page.count <= 1
        facts = Facts(reply.url, reply.headers, len(page.rows) if self._may_be_wrapped else page.count, page.facts)
        failure = page.failure if rules.onfailure == "error" else None
        if failure is not None or any(signal.raised_by(facts.at(signal.path)) for signal in rules.errors):
            raise self.failure(reply, failure)
        if not page.found and rules.onmissingrows == "error" and facts.count_at(self._pager.total_path) != 0:
            paths = ";".join(self._shape.row_paths)
            lack = f"nothing at the row path {paths}" if paths else "no rows that could be detected"
            raise ReplyError(
                f"the reply from {reply.url} has {lack}. It starts "
                f"{self._shown(reply.body[:5000].decode(errors='replace'), 200)!r}. "
                "Set RepeatElement to the rows' path or, if this is how the API says that there are none, "
                "set onmissingrows to empty.",
                reply.status,
            )
        if not self._shape.fields:
            return Read(page.rows, facts, page.digest)
        # The digest may be kept for long, so it holds the bytes and not the rows.
        reader, body, charset = self.reader, reply.body, reply.charset
        return Read(page.rows, facts, lambda: reader.digest(body, charset))

    def is_lone_record(self, reply: Reply) -> bool:
        """Whether the row path leads to one object, and not to a list that could have more pages."""
        path = self._row_path
        if self._shape.format != "json" or not path or re.search(r"[;*\[]", path):
            return False
        path = path.rstrip("/.")
        return str(lookup(reply.body, "json", "/" if path in ("", "$") else path)).startswith("{")

    def failure(self, reply: Reply, message: str | None = None) -> ReplyError:
        signal = self._raised(self._rules.errors, reply)
        found = f"{signal.path} is {self._at(signal.path, reply)}. {server_message(reply.body)}" if signal else message
        return ReplyError(
            f"{reply.url} answered {reply.status} and reports a failure: {self._shown(found or '')}", reply.status
        )

    def reports_failure(self, reply: Reply) -> bool:
        return self._raised(self._rules.errors, reply) is not None

    def _raised(self, signals: Sequence[Signal], reply: Reply) -> Signal | None:
        return next((signal for signal in signals if signal.raised_by(self._at(signal.path, reply))), None)

    def _at(self, path: str, reply: Reply) -> object:
        return (
            Facts(reply.url, reply.headers, 0, {}).at(path)
            if is_header(path)
            else lookup(reply.body, self._shape.format, path)
        )

    def _shown(self, text: str, most: int = _SHOWN_CHARACTERS) -> str:
        return " ".join(self._redact(text).split())[:most]


def format_of(call: Call, own: str | None, option: str | None, sets_address: bool) -> str:
    """The script's `Format`, else the op's. The option decides where the op does not, or the file is a general one."""
    own, option = (
        (own or "").lower().replace("jsonl", "ndjson"),
        (option or "").strip().lower().replace("jsonl", "ndjson"),
    )
    if own in FORMATS:
        return own
    if option in FORMATS and (call.format is None or not sets_address or (call.format, option) == ("json", "ndjson")):
        return option
    if (own or option) and (call.format is None or (option and not sets_address)):
        raise ProfileError(f"the format {own or option!r} is not supported. Use {', '.join(FORMATS)}.")
    return call.format or "json"


def sketch(read: Read) -> tuple[int, int]:
    """Equal for pages with equal records, in any order."""
    rows, telling = read.rows, []
    for place in range(len(rows[0]) if rows else 0):
        values = frozenset(map(itemgetter(place), rows))
        # A value that all rows share may come from around them.
        if len(values) > 1:
            telling.append(values)
        if len(values) > len(rows) / 2 and telling:
            break
    return read.facts.records, hash(tuple(telling))
