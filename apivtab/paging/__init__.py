"""Pure paging: from a position and the facts of its page to the next position. Nothing here sends or keeps anything."""

from apivtab.paging.facts import Facts, Position
from apivtab.paging.pager import Pager
from apivtab.paging.repeats import Repeats
from apivtab.paging.rules import Rules, read_rules
from apivtab.paging.settings import read_pager

__all__ = ["Facts", "Pager", "Position", "Repeats", "Rules", "read_pager", "read_rules"]
