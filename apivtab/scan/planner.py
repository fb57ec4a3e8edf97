"""Decides what each constraint does, and at what cost. It sends nothing and keeps nothing."""

from collections.abc import Iterable, Sequence

from apivtab.profile import Column, Parameter
from apivtab.scan.plan import INSTANT, Choice, Constraint, Plan, Term
from apivtab.scan.pushdown import EQUALS, targets_for
from apivtab.scan.source import Table

# Far above any local table, so that a join feeds its keys to the API when it can.
# SQLite rounds costs this large to powers of two, so all the factors are such powers.
_WHOLE_TABLE = 2.0**40
# A plan that lacks a value stays possible, since `(repo='a' AND x=1) OR (repo='b' AND y=2)` is first planned with
# no constraints at all. It fails, naming the value, only if it is run.
_LACKING = 1e40
_HARMLESS = ("IS NULL", "IS NOT NULL")


def choose_plan(
    table: Table,
    constraints: Sequence[Constraint],
    used: Iterable[int],
    order: Sequence[tuple[int, bool]] = (),
    *,
    whole_lists: bool = True,
) -> Choice:
    """`used` are the columns that the statement reads; `order` is its ORDER BY, as (column, descending).

    Without `whole_lists`, SQLite runs the plan once for each value of an IN.
    """
    columns = table.endpoint.columns
    taken: list[tuple[Term, int, bool]] = []
    local: list[tuple[int, str]] = []
    refused: list[tuple[int, str]] = []
    lacking = 0
    on_columns = [(n, c) for n, c in enumerate(constraints) if c.operator not in ("LIMIT", "OFFSET")]
    for index, column in enumerate(columns):
        own = [(n, c) for n, c in on_columns if c.column == index]
        sent = _sendable(column, own) if column.parameter else []
        for n, constraint in sent:
            term = _sending(column, constraint, column.name in table.required, whole_lists)
            taken.append((term, n, term.checked_here or (column.echoes and constraint.operator != "IS")))
        has_value = any(c.operator in EQUALS for _, c in sent)
        sets_view = _sets_view(column) and not has_value
        # FROM repos r JOIN issues i ON i.repo = r.name has no repo yet if issues goes first.
        awaited = sets_view and any(not c.usable and c.operator in EQUALS for _, c in own)
        lacking += awaited or (not sent and column.name in table.required)
        for n, constraint in own:
            if not constraint.usable or (n, constraint) in sent:
                continue
            is_refused = sets_view and constraint.operator not in _HARMLESS
            (refused if is_refused else local).append((index, _spelling(column, constraint)))
            if not is_refused and not sent and _can_find(column, constraint):
                taken.append((Term("find", index, "="), n, False))

    if not taken and any(map(_sets_view, columns)):
        # SQLite splits `base = 'USD' OR rate > 1` into two scans only if both use a constraint. Unsplit, it would
        # look for USD among the rows of the default base.
        singles = [(n, c) for n, c in on_columns if c.usable and not c.is_list]
        taken += [(Term("hint", c.column, c.operator), n, False) for n, c in singles[:1]]
    sort = order[0] if len(order) == 1 and 0 <= order[0][0] < len(columns) else None
    if sort and (not columns[sort[0]].sorts[sort[1]] or any(constraints[n].is_list for _, n, _ in taken)):
        sort = None
    wanted = {*used, *(c.column for _, c in on_columns), *(sort[:1] if sort else ())} & set(range(len(columns)))
    cost, rows = _estimate(table, [term for term, _, _ in taken], wanted)
    # A refusal is made cheap, so that SQLite does not get round it with a scan that sees nothing to refuse.
    cost *= _LACKING ** min(lacking, 6) / (8 if refused else 1)
    if not order or sort:
        limits = [(n, c) for n, c in enumerate(constraints) if c.usable and c.operator in ("LIMIT", "OFFSET")]
        taken += [(Term("hint", -1, c.operator), n, False) for n, c in limits]
    plan = Plan(
        columns=tuple(sorted(wanted, key=lambda index: (columns[index].echoes, index))),
        terms=tuple(term for term, _, _ in taken),
        order=sort,
        local=tuple(local),
        refused=tuple(refused),
    )
    return Choice(plan, tuple((n, omit) for _, n, omit in taken), cost, rows)


def _sending(column: Column, constraint: Constraint, required: bool, whole_lists: bool) -> Term:
    # When SQLite walks an IN itself, it checks each row by the column's affinity, and forgets that of the values.
    is_walked = constraint.is_list and not whole_lists
    return Term(
        use="send",
        column=constraint.column,
        operator=constraint.operator,
        is_list=constraint.is_list and whole_lists,
        is_literal=constraint.is_literal,
        optional=column.parameter is not None and column.parameter.narrows and not required,
        checked_here=is_walked and column.kind.name == "string" and not column.echoes,
    )


def _compares_exactly(column: Column, constraint: Constraint) -> bool:
    collation = constraint.collation.upper()
    return collation == "BINARY" or (collation == INSTANT and column.kind.name == "datetime")


def _spelling(column: Column, constraint: Constraint) -> str:
    operator = "IN" if constraint.is_list else constraint.operator
    plain = _compares_exactly(column, constraint) or constraint.operator not in (*EQUALS, "<", "<=", ">", ">=")
    return operator if plain else f"{operator} COLLATE {constraint.collation}"


def _can_find(column: Column, constraint: Constraint) -> bool:
    return constraint.operator == "=" and not constraint.is_list and _compares_exactly(column, constraint)


def _sendable(column: Column, own: list[tuple[int, Constraint]]) -> list[tuple[int, Constraint]]:
    """One equality, or else one bound for each of the API's range parameters."""
    parameter = column.parameter
    usable = [(n, c) for n, c in own if c.usable and _compares_exactly(column, c)]
    equalities = [(n, c) for n, c in usable if c.operator in EQUALS]
    if equalities and parameter and (_takes_value(parameter) or targets_for(column, "=")):
        return [min(equalities, key=lambda pair: (pair[1].operator != "=", pair[1].is_list))]
    bounds = {}
    for n, constraint in reversed(usable):
        for target, _ in targets_for(column, constraint.operator):
            bounds[target] = (n, constraint)
    return sorted(set(bounds.values()))


def _sets_view(column: Column) -> bool:
    """Whether the column's value decides which rows there are, and does not just narrow them."""
    return column.parameter is not None and not column.parameter.narrows


def _takes_value(parameter: Parameter) -> bool:
    return parameter.as_input or parameter.as_option


def _estimate(table: Table, terms: list[Term], wanted: set[int]) -> tuple[float, int]:
    columns = table.endpoint.columns
    sent = [(columns[term.column], term) for term in terms if term.use == "send"]
    views = {c.name for c, _ in sent if _sets_view(c) or c.name in table.required}
    narrowing = [(column, term) for column, term in sent if column.name not in views]
    keyed = [column.parameter for column, term in narrowing if term.operator in EQUALS and column.parameter]
    cost = _WHOLE_TABLE * 2.0 ** (-7 * min(len(views), 4))
    if keyed and not views and not any(_sets_view(columns[index]) for index in wanted):
        return cost * 2.0 ** (-33 if any(map(_takes_value, keyed)) else -30) / len(keyed), 10
    # Two of these must cost no less than none. Else SQLite may split `repo IN (SELECT ...) AND (x=1 OR y=2)` into one
    # scan for each branch, and it does not hand those scans the repo.
    finds = keyed or any(term.use == "find" for term in terms)
    return cost / 2 if len(terms) > len(sent) or narrowing else cost, 10 if finds else 1000
