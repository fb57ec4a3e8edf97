"""From a query's constraints to a plan, and from a plan to batches of rows. The only fetch loop is here."""

from apivtab.scan.cursor import Cursor
from apivtab.scan.events import PageEvent
from apivtab.scan.explain import Explanation, explain
from apivtab.scan.fetching import Bookmark
from apivtab.scan.plan import Choice, Constraint, Plan
from apivtab.scan.planner import choose_plan
from apivtab.scan.source import Source, Table
from apivtab.scan.statement import Engine, Statement

__all__ = [
    "Bookmark",
    "Choice",
    "Constraint",
    "Cursor",
    "Engine",
    "Explanation",
    "PageEvent",
    "Plan",
    "Source",
    "Statement",
    "Table",
    "choose_plan",
    "explain",
]
