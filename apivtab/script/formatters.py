"""The formatters of `[value | formatter(argument)]`. Each keeps track of where its result's text came from."""

import base64
import calendar
import decimal
import json
import operator
import re
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import chain
from typing import NamedTuple
from urllib.parse import quote, unquote_plus

from apivtab.errors import DataError, ProfileError
from apivtab.script.comparing import as_number, holds, is_true, pattern_of
from apivtab.script.limits import check_length
from apivtab.script.suggestions import suggestion
from apivtab.values.dates import format_date, parse_date
from apivtab.values.text import Form, Origin, Piece, Text, derived, first_unset, is_unset, literal, plain, sliced, unset


class Formatter(NamedTuple):
    apply: Callable[..., Text]
    least: int
    most: int
    takes_unset: bool = False  # The others pass an unset value on, to be left out or reported where it lands.


def check_formatter(name: str, arguments: int) -> None:
    if name not in FORMATTERS:
        raise ProfileError(f"the formatter {name!r} is not supported.{suggestion(name, FORMATTERS)}")
    _, least, most, _ = FORMATTERS[name]
    if not least <= arguments <= most:
        wanted = str(least) if least == most else f"{least} to {most}"
        raise ProfileError(f"the formatter {name} takes {wanted} arguments, not {arguments}.")


def apply_formatter(name: str, value: Text, arguments: list[Text]) -> Text:
    formatter = FORMATTERS[name]
    if not formatter.takes_unset and (absent := first_unset(value)):
        return (absent,)
    try:
        return formatter.apply(value, *arguments)
    except (ArithmeticError, ValueError, IndexError, re.error) as error:
        reason = "the arithmetic has no result" if isinstance(error, decimal.DecimalException) else error
        raise DataError(f"the formatter {name} failed: {reason}.") from None


def _number(value: Text) -> Decimal:
    if absent := first_unset(value):
        raise ValueError(f"{absent.name} has no value")
    number = as_number(plain(value))
    if number is None:
        raise ValueError(f"{plain(value)!r} is not a number")
    return number


def _arithmetic(compute: Callable[[Decimal, Decimal], Decimal], default: str) -> Formatter:
    def apply(value: Text, other: Text = ()) -> Text:
        if not plain(value):
            # A reply's last page may hold no number to go on from.
            return unset(value[0].name if value else "")
        with decimal.localcontext(prec=40):
            result = compute(_number(value), _number(other or literal(default))).normalize()
        if abs(result.adjusted()) > 400:
            raise ValueError("the result has too many digits")
        return derived(f"{result or Decimal(0):f}", value + other, bare=True)

    return Formatter(apply, 0, 1)


def _rounding(mode: str) -> Formatter:
    return _arithmetic(lambda number, places: number.quantize(Decimal(1).scaleb(-int(places)), mode), "0")


def _text(compute: Callable[..., object], least: int = 0, most: int = 0) -> Formatter:
    def apply(*values: Text) -> Text:
        result = compute(*map(plain, values))
        return derived(str(result), chain(*values), bare=isinstance(result, int))

    return Formatter(apply, least, most)


def _each_piece(change: Callable[[str], str], form: Form | None = None) -> Formatter:
    def apply(value: Text) -> Text:
        if form is None:
            return tuple(piece._replace(text=change(piece.text)) for piece in value)
        # The file's own text becomes a value too, so that nothing reads it as syntax or encodes it again.
        return tuple(
            piece._replace(
                text=piece.text if piece.form is form else change(piece.text),
                origin=max(piece.origin, Origin.PROFILE_OPTION),
                form=form,
            )
            if piece.origin is not Origin.FILE or "{" not in piece.text
            else piece._replace(text=change(piece.text))
            for piece in value
        )

    return Formatter(apply, 0, 0)


def _test(predicate: Callable[..., bool], operands: int = 1) -> Formatter:
    def apply(value: Text, *arguments: Text) -> Text:
        outcome = predicate(plain(value), *map(plain, arguments[:operands]))
        choices = arguments[operands:]
        if not choices:
            return literal(str(outcome).lower())
        return choices[0] if outcome else choices[1] if len(choices) > 1 else ()

    return Formatter(apply, operands, operands + 2, takes_unset=True)


def _fallback(applies: Callable[[Text], bool]) -> Formatter:
    def apply(value: Text, otherwise: Text = (), present: Text | None = None) -> Text:
        return otherwise if applies(value) else value if present is None else present

    return Formatter(apply, 0, 2, takes_unset=True)


def _split(value: Text, separator: Text, index: Text = (Piece("1"),)) -> Text:
    parts = plain(value).split(plain(separator))
    wanted = int(_number(index))
    wanted = wanted - 1 if wanted > 0 else len(parts) + wanted
    if not 0 <= wanted < len(parts):
        return unset(f"part {plain(index)} of {value[0].name if value else 'an empty value'}")
    start = sum(map(len, parts[:wanted])) + wanted * len(plain(separator))
    return sliced(value, start, start + len(parts[wanted]))


def _substring(value: Text, index: Text, length: Text | None = None) -> Text:
    start = int(_number(index))
    return sliced(value, start, len(plain(value)) if length is None else start + int(_number(length)))


def _trim(value: Text) -> Text:
    text = plain(value)
    return sliced(value, len(text) - len(text.lstrip()), len(text.rstrip()))


def _substituted(value: Text, pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], Text]) -> Text:
    text = plain(value)
    if len(value) == 1 and value[0].origin is not Origin.FILE:
        # What is put into a value becomes part of that value, and is encoded with it.
        used = list(value)

        def inserted(match: re.Match[str]) -> str:
            used.extend(new := replacement(match))
            check_length(len(used) * len(plain(new)))
            return plain(new)

        return (derived(pattern.sub(inserted, text), used)[0]._replace(form=value[0].form),)
    pieces: list[Piece] = []
    position = 0
    for match in pattern.finditer(text):
        pieces += [*sliced(value, position, match.start()), *(new := replacement(match))]
        check_length(len(pieces) * len(plain(new)) // 2)
        position = match.end()
    return (*pieces, *sliced(value, position, len(text)))


def _replace(value: Text, old: Text, new: Text = ()) -> Text:
    return _substituted(value, re.compile(re.escape(plain(old))), lambda _: new) if plain(old) else value


def _regex_replace(value: Text, pattern: Text, new: Text = ()) -> Text:
    def replacement(match: re.Match[str]) -> Text:
        pieces: list[Piece] = []
        for piece in new:
            runs = re.split(r"\$([0-9])", piece.text) if piece.origin is Origin.FILE else [piece.text]
            for index, run in enumerate(runs):
                pieces += sliced(value, *match.span(int(run))) if index % 2 else [piece._replace(text=run)]
        return tuple(pieces)

    return _substituted(value, pattern_of(plain(pattern)), replacement)


def _regex_match(value: Text, pattern: Text, group: Text = (Piece("0"),)) -> Text:
    match = pattern_of(plain(pattern)).search(plain(value))
    return sliced(value, *match.span(int(_number(group)))) if match else ()


def _quote(value: Text, style: Text = (Piece("sql"),)) -> Text:
    text = plain(value)
    match plain(style).lower():
        case "sql":
            quoted = "'" + text.replace("'", "''") + "'"
        case "backslash":
            quoted = json.dumps(text, ensure_ascii=False)
        case other:
            raise ProfileError(f"quote({other}) is not a quoting style. Use quote(sql) or quote(backslash).")
    piece = derived(quoted, value)[0]
    return (piece._replace(origin=max(piece.origin, Origin.PROFILE_OPTION), form=Form.QUOTED),)


def _moment(text: str, pattern: str) -> datetime:
    moment = parse_date(text, pattern or None)
    if moment is None:
        raise ValueError(f"{text!r} is not a date" + (f" of the form {pattern}" if pattern else ""))
    return moment


def _to_date(text: str, out: str = "", given: str = "") -> str:
    return format_date(_moment(text, given), out or None) if text else ""


def _date_add(text: str, unit: str, amount: str, out: str = "", given: str = "") -> str:
    moment, unit = _moment(text, given), unit.strip().lower().removesuffix("s")
    if unit in ("month", "year"):
        year, month = divmod(moment.year * 12 + moment.month - 1 + int(amount) * (12 if unit == "year" else 1), 12)
        moment = moment.replace(year, month + 1, min(moment.day, calendar.monthrange(year, month + 1)[1]))
    elif unit in ("week", "day", "hour", "minute", "second", "millisecond"):
        moment += timedelta(**{unit + "s": float(amount)})
    else:
        raise ValueError(f"{unit!r} is not a unit. Use year, month, week, day, hour, minute or second")
    return format_date(moment, out or ("yyyy-MM-dd" if re.fullmatch(r"\d{4}-\d\d-\d\d", text) else None))


def _date(value: Text, pattern: Text = ()) -> Text:
    """The value in another spelling or, with no value, the present time."""
    return derived(_to_date(plain(value) or datetime.now(UTC).isoformat(), plain(pattern)), value)


FORMATTERS: dict[str, Formatter] = {
    "def": _fallback(is_unset),
    "empty": _fallback(lambda value: not plain(value)),
    "allownull": Formatter(lambda value: literal("NULL") if is_unset(value) else value, 0, 0, takes_unset=True),
    "add": _arithmetic(operator.add, "1"),
    "subtract": _arithmetic(operator.sub, "1"),
    "multiply": _arithmetic(operator.mul, "1"),
    "divide": _arithmetic(operator.truediv, "1"),
    "modulus": _arithmetic(operator.mod, "1"),
    "round": _rounding(decimal.ROUND_HALF_UP),
    "floor": _rounding(decimal.ROUND_FLOOR),
    "ceiling": _rounding(decimal.ROUND_CEILING),
    "contains": _test(operator.contains),
    "startswith": _test(str.startswith),
    "endswith": _test(str.endswith),
    "equals": _test(operator.eq),
    "ifequal": _test(operator.eq),
    "notequals": _test(operator.ne),
    "greaterthan": _test(lambda left, right: holds(left, ">", right)),
    "lessthan": _test(lambda left, right: holds(left, "<", right)),
    "and": _test(lambda left, right: is_true(left) and is_true(right)),
    "or": _test(lambda left, right: is_true(left) or is_true(right)),
    "not": _test(lambda text: not is_true(text), 0),
    "split": Formatter(_split, 1, 2),
    "substring": Formatter(_substring, 1, 2),
    "trim": Formatter(_trim, 0, 0),
    "replace": Formatter(_replace, 1, 2),
    "regexreplace": Formatter(_regex_replace, 1, 2),
    "regexmatch": Formatter(_regex_match, 1, 2),
    "concat": Formatter(lambda *values: tuple(chain(*values)), 1, 99),
    "find": _text(lambda text, sought, start="0": text.find(sought, int(start)), 1, 2),
    "getlength": _text(len),
    "tolower": _each_piece(str.lower),
    "toupper": _each_piece(str.upper),
    "urlencode": _each_piece(lambda text: quote(text, safe="", errors="replace"), Form.URL_ENCODED),
    "jsonescape": _each_piece(lambda text: json.dumps(text, ensure_ascii=False)[1:-1], Form.JSON_ESCAPED),
    "raw": _each_piece(str, Form.RAW),
    "quote": Formatter(_quote, 0, 1),
    "urldecode": _text(unquote_plus),
    "base64encode": _text(lambda text: base64.b64encode(text.encode()).decode()),
    "base64decode": _text(lambda text: base64.b64decode(text).decode()),
    "guid": Formatter(lambda *_: literal(str(uuid.uuid4())), 0, 1, takes_unset=True),
    "now": Formatter(lambda _, pattern=(): _date((), pattern), 0, 1, takes_unset=True),
    "date": Formatter(_date, 0, 1),
    "todate": _text(_to_date, 0, 2),
    "dateadd": _text(_date_add, 2, 4),
}
ARITHMETIC = frozenset({"add", "subtract", "multiply", "divide", "modulus"})
# A request built with these differs each time, so it cannot be asked for ahead of its reader.
CHANGING = frozenset({"guid", "now", "date"})
