"""Guesses from a reply: its format, where its rows are, their columns, and how it pages. Nothing here sends."""

from apivtab.wizard.inference.guesses import Guess, guess_paging
from apivtab.wizard.inference.outline import Node, outline
from apivtab.wizard.inference.tables import infer, infer_columns

__all__ = ["Guess", "Node", "guess_paging", "infer", "infer_columns", "outline"]
