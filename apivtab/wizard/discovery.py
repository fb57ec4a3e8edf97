"""From a draft that has only a request to one whose rows, columns and paging have been tried."""

from typing import Literal

from msgspec import Struct

from apivtab.wizard.draft import Draft
from apivtab.wizard.trial import Sample, Trial


class Discovery(Struct, kw_only=True):
    """`paging` is `proven` on a second page, `single` if nothing hints at more rows, or `doubtful`.

    `summary` says the same in a sentence. Where rows may be missing, `draft.notes` says why.
    """

    draft: Draft
    sample: Sample
    paging: Literal["proven", "single", "doubtful"]
    summary: str


def discover(trial: Trial, draft: Draft) -> Discovery:
    """Sends the draft, infers what it lacks, and proves its paging. Raises if the reply is a failure."""
    raise NotImplementedError


def prove_paging(trial: Trial, draft: Draft, sample: Sample) -> Discovery:
    """Tries the draft's own paging, or else each guess, on page two. The draft needs its row path and columns."""
    raise NotImplementedError
