"""Finds out by experiment how an API pages."""

from apivtab.wizard.proving.verdicts import Verdict, settle_paging

__all__ = ["Verdict", "settle_paging"]
