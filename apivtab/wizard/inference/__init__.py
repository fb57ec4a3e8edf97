"""Guesses from one reply: its format, where its rows are, their columns, and how it pages. Nothing here sends."""

from msgspec import Struct

from apivtab.wizard.draft import Column, Draft
from apivtab.wizard.trial import Sample


class Node(Struct, kw_only=True):
    """The reply as a tree to show. An array's elements are merged into one set of children.

    `path` is absolute, and serves as a row path, a paging path or a column's path.
    """

    name: str
    path: str
    kind: str  # object, array or value
    count: int = 0  # An array's elements.
    example: str | None = None
    children: list["Node"] = []


class Guess(Struct, kw_only=True):
    """One way in which the API may page: settings for `Draft.paging`, and the same in words."""

    paging: dict[str, str]
    summary: str


def infer(draft: Draft, sample: Sample) -> Draft:
    """A copy of the draft with its format, its columns and, unless it has one, its row path."""
    raise NotImplementedError


def infer_columns(draft: Draft, sample: Sample) -> list[Column]:
    """The columns of the records at the draft's row path."""
    raise NotImplementedError


def guess_paging(draft: Draft, sample: Sample) -> list[Guess]:
    """The likeliest first. None is proven."""
    raise NotImplementedError


def outline(draft: Draft, sample: Sample) -> Node:
    raise NotImplementedError
