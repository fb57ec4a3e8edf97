"""What a reply says, outside its rows, about further pages."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from apivtab.documents import lookup
from apivtab.http.messages import Headers
from apivtab.paging import Facts
from apivtab.wizard import paging_words
from apivtab.wizard.draft import Draft
from apivtab.wizard.inference import trees
from apivtab.wizard.inference.trees import TEXT, Keys, Verbatim, is_scalar
from apivtab.wizard.names import folded, words
from apivtab.wizard.sample import Sample

LINK_HEADER = "header:Link#next"

POSITION_PAGE = re.compile(f"{paging_words.PAGE}|paged")
POSITION_OFFSET = re.compile(paging_words.OFFSET)
SIZE = re.compile(f"{paging_words.SIZE}|count|rows|top|take|len")

_DEPTH = 6
_LINK = re.compile(r"https?://|/[\w.~-]+[/?]|/[\w.~-]+$|[\w./-]*\?[^=]+=")
_CURSOR = re.compile(
    r"\w*next\w*|\w*cursor\w*|after|\w*(?:page|continuation|pagination|paging|resumption|skip)token|continuation"
    r"|continue|\w\wcontinue|marker|bookmark|scrollid|lastevaluatedkey|lastkey"
)
_NOT_PAGING = {"sync", "update", "run", "refresh", "reset", "date", "time", "at", "day", "poll", "unix", "utc"}
_BACKWARD = re.compile(r"prev|before|^start|^first|^self|^current")
_MORE = re.compile(f"{paging_words.MORE}|{paging_words.VAGUE_MORE}")
_NO_MORE = re.compile(f"{paging_words.NO_MORE}|{paging_words.VAGUE_NO_MORE}")
_TOTAL = re.compile(f"{paging_words.TOTAL}|{paging_words.VAGUE_TOTAL}")
_OF_A_BILL = ("currency", "subtotal", "tax")
_OTHER_COUNTS = re.compile(r"shards|clusters|facets?|facet\w+|aggregations|stats|statistics|usage|quota|ratelimit")
_LAST_PAGE = re.compile(f"{paging_words.LAST_PAGE}|{paging_words.VAGUE_LAST_PAGE}")


class Hint(NamedTuple):
    path: str
    name: str  # Its own key, or the one above where that says nothing, as in `next/href`.
    value: Any

    @property
    def number(self) -> int | None:
        text = str(self.value).strip()
        return int(text) if text.isdecimal() and len(text) < 19 else None


class Hints(Struct):
    links: list[Hint] = []
    cursors: list[Hint] = []
    dormant: list[Hint] = []  # Places for a link or a cursor, which are empty in this reply.
    more: list[Hint] = []  # Each value is a bool, and each path has its `!` if need be.
    totals: list[Hint] = []
    last_pages: list[Hint] = []
    pages: list[Hint] = []  # The page number, the offset and the page size, as the reply repeats them.
    offsets: list[Hint] = []
    sizes: list[Hint] = []

    def states_more(self, rows: int) -> list[Hint]:
        """What says outright that there are more rows than these."""
        return [
            *(hint for hint in self.more if hint.value),
            *(hint for hint in self.totals if (hint.number or 0) > rows),
            *(hint for hint in self.last_pages if (hint.number or 0) > 1),
        ]

    def signs_of_more(self, rows: int) -> list[Hint]:
        """A link or a cursor suggests it too, unless the reply also says that this is the last page."""
        stated = self.states_more(rows)
        # Datasette's `truncated` is false on every page.
        is_last = any(folded(hint.name) != "truncated" for hint in self.more) and not stated
        return [] if is_last else [*stated, *self.links, *self.cursors]


def hints_in(draft: Draft, sample: Sample) -> Hints:
    hints = Hints()
    if link := Facts("", Headers(sample.headers.items()), 0, {}).at(LINK_HEADER):
        hints.links.append(Hint(LINK_HEADER, "next", link))
    around = list(envelope(draft, sample))
    for hint in around:
        _sort(hint, hints)
    hints.totals = [hint for hint in hints.totals if not _is_money(hint, around)]
    for name, value in sample.headers.items():
        if name == "content-range":
            hints.totals.append(Hint("header:Content-Range", "total", value.rpartition("/")[2]))
        elif not re.search("rate-?limit|nextjs|retry|access-control", name):
            _sort(Hint(f"header:{name.title()}", re.sub(r"^(?:x-)?(?:wp-|ms-|pagination-)?", "", name), value), hints)
    hints.totals = [hint for hint in hints.totals if hint.number is not None]
    hints.totals.sort(key=lambda hint: -(hint.number or 0))
    hints.cursors.sort(key=lambda hint: "next" not in hint.path.lower())
    return hints


def _is_money(total: Hint, around: list[Hint]) -> bool:
    """As the total of an order whose lines are the rows."""
    beside = {folded(hint.name) for hint in around if hint.path.rpartition("/")[0] == total.path.rpartition("/")[0]}
    return folded(total.name) == "total" and "id" in beside and not beside.isdisjoint(_OF_A_BILL)


def _sort(hint: Hint, hints: Hints) -> None:
    name, value = folded(hint.name), hint.value
    truth = {"true": True, "false": False}.get(str(value).lower())
    if _MORE.fullmatch(name) and (truth is not None or value in (0, 1)):
        hints.more.append(hint._replace(value=bool(value) if truth is None else truth))
    elif truth is not None and _NO_MORE.fullmatch(name):
        hints.more.append(Hint(f"!{hint.path}", hint.name, not truth))
    elif _CURSOR.fullmatch(name) and not _BACKWARD.search(name) and truth is not True:
        if _NOT_PAGING.intersection(words(hint.name)):
            return
        is_empty = value in (None, "") or truth is False
        (hints.dormant if is_empty else hints.links if _LINK.match(str(value)) else hints.cursors).append(hint)
    elif hint.number is None:
        if name == "offset" and value:
            hints.cursors.append(hint)
    elif _TOTAL.fullmatch(name):
        hints.totals.append(hint)
    elif _LAST_PAGE.fullmatch(name):
        hints.last_pages.append(hint)
    elif POSITION_PAGE.fullmatch(name) or name == "number":
        hints.pages.append(hint)
    elif POSITION_OFFSET.fullmatch(name) or name == "start":
        hints.offsets.append(hint)
    elif SIZE.fullmatch(name):
        hints.sizes.append(hint)
    elif "total" in words(hint.name)[:1] and words(hint.name)[-1].endswith("s"):
        hints.totals.append(hint)


def envelope(draft: Draft, sample: Sample) -> Iterator[Hint]:
    """Each value outside the rows, nulls included."""
    if draft.format not in ("json", "xml"):
        return
    tree, rows = trees.parse(sample, draft.format), draft.row_path.removesuffix("/*").removesuffix("/*")
    if type(tree) is list and rows == "/json[1]":
        tree = {Verbatim("[0]"): tree[0]}
    for keys, value in _leaves(tree, (), draft, rows):
        path = trees.absolute(keys, draft.format)
        names = [key.rpartition(":")[2] for key in keys if key != TEXT]
        if "rel='next'" in path:
            name = "next"
        elif len(names) > 1 and folded(names[-1]) in ("href", "url", "uri", "link", "value", "path"):
            name = names[-2]
        elif len(names) > 1 and folded(names[-2]) in ("next", "nextpage") and folded(names[-1]) in ("offset", "page"):
            name = f"next_{names[-1]}"
        else:
            name = names[-1]
        # The engine has the last word on what a path finds.
        if value is None or "[" not in path or lookup(sample.body, draft.format, path) is not None:
            yield Hint(path, name, value)


def _leaves(node: Any, keys: Keys, draft: Draft, rows: str) -> Iterator[tuple[Keys, Any]]:
    if len(keys) > _DEPTH or trees.absolute(keys, draft.format) == rows:
        return
    if keys and _OTHER_COUNTS.fullmatch(folded(keys[-1])):
        return
    if is_scalar(node):
        yield keys, node
    for key, value in node.items() if type(node) is dict else ():
        links = [each for each in (value if type(value) is list else [value]) if type(each) is dict]
        for link in links[:20]:
            for relation in ("rel", "@rel", "relation"):
                if link.get(relation) == "next":
                    step = Verbatim(f"{trees.relative((key,))}[{relation}='next']")
                    targets = (each for each in link if folded(each) in ("href", "url", "uri"))
                    yield from (((*keys, step, target), link[target]) for target in targets)
        yield from _leaves(value, (*keys, key), draft, rows)
