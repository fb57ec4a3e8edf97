"""Cutting and changing text. The file's characters stay the file's, and a value's stay a value's."""

import re
from collections.abc import Callable, Iterable
from itertools import chain

from apivtab.script.comparing import matches_of
from apivtab.script.formatters.base import Formatter, number_in, on_text
from apivtab.script.limits import check_size
from apivtab.values.text import Origin, Piece, Text, derived, first_unset, literal, plain, sliced, slicer, unset


def _each_piece(change: Callable[[str], str]) -> Formatter:
    return Formatter(lambda value: tuple(piece._replace(text=change(piece.text)) for piece in value), 0, 0)


def _split(value: Text, separator: Text, index: Text = ()) -> Text:
    index = index or literal("1")
    parts = plain(value).split(plain(separator))
    wanted = int(number_in(index))
    wanted = wanted - 1 if wanted > 0 else len(parts) + wanted
    if not 0 <= wanted < len(parts):
        return unset(f"part {plain(index)} of {value[0].name if value else 'an empty value'}")
    start = sum(map(len, parts[:wanted])) + wanted * len(plain(separator))
    return sliced(value, start, start + len(parts[wanted]))


def _substring(value: Text, index: Text, length: Text | None = None) -> Text:
    start = int(number_in(index))
    return sliced(value, start, len(plain(value)) if length is None else start + int(number_in(length)))


def _trim(value: Text) -> Text:
    text = plain(value)
    return sliced(value, len(text) - len(text.lstrip()), len(text.rstrip()))


def _substituted(value: Text, changes: Iterable[tuple[int, int, Text]]) -> Text:
    """`changes` are spans, each with what takes its place."""
    cut = slicer(value)
    pieces: list[Piece] = []
    position, characters = 0, len(plain(value))
    for count, (start, end, new) in enumerate(changes):
        pieces += (*cut(position, start), *new)
        position, characters = end, characters + sum(len(piece.text) for piece in new)
        check_size(characters, max(len(pieces), count))
    pieces += cut(position, len(plain(value)))
    if len(value) > 1 or not value or value[0].origin is Origin.FILE:
        return tuple(pieces)
    if absent := first_unset(tuple(pieces)):
        return (absent,)
    # What is put into a value becomes part of that value, and is encoded with it.
    result = derived(plain(tuple(pieces)), (*value, *pieces))[0]
    return (result._replace(form=value[0].form) if result.origin is value[0].origin else result,)


def _replace(value: Text, old: Text, new: Text = ()) -> Text:
    found = re.finditer(re.escape(plain(old)), plain(value)) if plain(old) else ()
    return _substituted(value, ((*match.span(), new) for match in found))


def _regex_replace(value: Text, pattern: Text, new: Text = ()) -> Text:
    cut = slicer(value)

    def replacement(span_of: Callable[[int], tuple[int, int]]) -> Text:
        pieces: list[Piece] = []
        for piece in new:
            runs = re.split(r"\$([0-9])", piece.text) if piece.origin is Origin.FILE else [piece.text]
            for index, run in enumerate(runs):
                pieces += cut(*span_of(int(run))) if index % 2 else [piece._replace(text=run)]
        return tuple(pieces)

    return _substituted(value, ((*m.span(), replacement(m.span)) for m in matches_of(plain(pattern), plain(value))))


def _regex_match(value: Text, pattern: Text, group: Text = ()) -> Text:
    match = next(matches_of(plain(pattern), plain(value)), None)
    return sliced(value, *match.span(int(number_in(group)) if group else 0)) if match else ()


FORMATTERS = {
    "split": Formatter(_split, 1, 2),
    "substring": Formatter(_substring, 1, 2),
    "trim": Formatter(_trim, 0, 0),
    "replace": Formatter(_replace, 1, 2),
    "regexreplace": Formatter(_regex_replace, 1, 2),
    "regexmatch": Formatter(_regex_match, 1, 2),
    "concat": Formatter(lambda *values: tuple(chain(*values)), 1, 99),
    "find": on_text(lambda text, sought, start="0": text.find(sought, int(start)), 1, 2),
    "getlength": on_text(len),
    "tolower": _each_piece(str.lower),
    "toupper": _each_piece(str.upper),
    "regex": Formatter(_regex_match, 1, 2),
    "length": on_text(len),
    "rfind": on_text(str.rfind, 1, 1),
}
