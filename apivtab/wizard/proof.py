"""Puts one guess about paging to the test, and finds out how its pages end."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from apivtab.errors import ApiError, PagingError, ReplyError
from apivtab.wizard.draft import Draft
from apivtab.wizard.inference import Guess
from apivtab.wizard.inference.hints import Hints
from apivtab.wizard.runs import Row, Run
from apivtab.wizard.trial import Trial

# Further pages are read for their fields and for how they end, up to whichever of these comes first.
_SAMPLE_PAGES = 5
_SAMPLE_ROWS = 2000
_FAR_PAGE = 100_000


class Proof(NamedTuple):
    draft: Draft
    run: Run
    notes: list[str]


class Prover:
    """`draft` has no paging, and `first` are its rows."""

    def __init__(self, trial: Trial, draft: Draft, first: Sequence[Row], hints: Hints) -> None:
        self._trial = trial
        self._draft = draft
        self._hints = hints
        self._keys = [at for at, column in enumerate(draft.columns) if column.key]
        self._first = self._identities(first)
        self.obstacle: str = ""  # A failure that says nothing about the guess that met it.

    def prove(self, guess: Guess) -> Proof | None:
        started = self._started(guess)
        if started is None:
            return None
        guess = started
        run = self._run(guess, 2)
        pages = [self._identities(page) for page in run.pages]
        if len(pages) < 2 or set(pages[0]) != set(self._first):
            return None
        repeated = len(set(pages[1]) & set(pages[0]))
        if pages[1] and (repeated == len(set(pages[1])) or (self._keys and repeated and _counts(guess))):
            return None
        # Slack and DynamoDB give empty pages that lead on. Any other empty page must agree with the first.
        leads_on = not run.complete and not run.error
        if not pages[1] and not leads_on and not self._may_end_here(guess, run):
            return None
        return self._completed(guess, repeated)

    def _started(self, guess: Guess) -> Guess | None:
        """Asking for position 1 tells whether a counter counts rows or pages, and whether from 0 or from 1."""
        if not _counts(guess):
            return guess
        run = self._run(guess.starting_at(1), 1)
        found = self._identities(run.rows)
        if found == self._first:
            return guess.starting_at(1)
        if run.error and not _is_not_found(run):
            return None
        is_shifted = len(self._first) > 1 and found[:1] == self._first[1:2]
        if guess.setting == "pageoffsetparam" and not is_shifted and len(self._first) > 1:
            paging = {"pagenumberparam": guess.parameter}
            guess = replace(guess, paging=paging, summary=f"counts pages in {guess.parameter}")
        return guess.starting_at(0)

    def _may_end_here(self, guess: Guess, run: Run) -> bool:
        if self._hints.signs_of_more(len(self._first)) and (run.error or _counts(guess) or "[-1]" in str(guess.paging)):
            return False
        return run.complete if not _counts(guess) else run.complete or bool(self._end_rule(run))

    def _completed(self, guess: Guess, repeated: int) -> Proof:
        more = next(
            (hint for hint in self._hints.more if hint.value or len(self._run(guess, 2).rows) == len(self._first)), None
        )
        marked = _with(guess, {"hasmorepath": more.path} if more else {})
        run = self._run(marked, max(2, min(_SAMPLE_PAGES, _SAMPLE_ROWS // max(len(self._first), 1))))
        rule = self._end_rule(run)
        end = self._stated_end(guess, run, has_ended=run.complete or bool(rule))
        if _counts(guess) and not (end or rule or more or run.complete):
            rule = self._end_rule(self._run(guess.starting_at(_FAR_PAGE * self._stride(guess)), 2), is_far=True)
        draft = _with(marked, end or rule).applied(self._draft)
        if end and rule and not _counts(guess):
            draft.paging |= rule
        final = self._trial.run(draft, pages=len(run.replies))
        notes = [f"A query that reads all rows fails for now: {final.error}"] if final.error else []
        if repeated and self._keys:
            notes.append(f"Page 2 repeats {repeated} of the rows of page 1, so the table will hold some rows twice.")
        return Proof(draft, final, notes)

    def _stated_end(self, guess: Guess, run: Run, has_ended: bool) -> dict[str, str]:
        """A total ends a counter's scan, so one that means something else would lose rows. Each is tried first."""
        rows, size = len(run.rows), len(self._first)
        for hint in self._hints.totals:
            total = hint.number or 0
            # A count that equals the page's own may be just that.
            is_own = (
                total == size and (_counts(guess) or not has_ended) and not ("total" in hint.name.lower() and size > 1)
            )
            if is_own or total < rows:
                continue
            if has_ended or not _counts(guess) or self._ends_at(guess, (total - 1) // size * size, total):
                return {"pagetotalpath": hint.path}
        for hint in self._hints.last_pages if guess.paging.get("pagenumberparam", ";").count(";") == 0 else ():
            last = hint.number or 0
            filled = sum(map(bool, run.pages))
            if last == filled if has_ended else last >= filled and self._ends_at(guess, (last - 1) * size, None):
                return {"pagelastpath": hint.path}
        return {}

    def _ends_at(self, guess: Guess, skipped: int, total: int | None) -> bool:
        """Whether nothing follows the page that begins after `skipped` rows."""
        first = int(guess.paging[guess.setting].partition(";")[2] or guess.setting == "pagenumberparam")
        run = self._run(guess.starting_at(first + skipped * self._stride(guess) // len(self._first)), 2)
        return len(run.rows) <= (len(self._first) if total is None else total - skipped)

    def _end_rule(self, run: Run, is_far: bool = False) -> dict[str, str]:
        """The setting for an API that answers a page past its last with a 404, an earlier page or no list."""
        if not run.error or not (is_far or len(run.replies) > 1):
            return {}
        if _is_not_found(run):
            return {"notfound": "empty"} if run.exchange and run.exchange.pager.counts else {}
        if isinstance(run.error, PagingError) and run.exchange and not run.pages[-1]:
            return {"onrepeat": "end"}
        if isinstance(run.error, ReplyError) and run.exchange and run.replies[-1].ok:
            try:
                page = run.exchange.pages.reader.read(run.replies[-1].body, run.replies[-1].charset)
            except ReplyError:
                return {}
            return {"onmissingrows": "empty"} if not page.found and page.failure is None else {}
        return {}

    def _stride(self, guess: Guess) -> int:
        return len(self._first) if guess.setting == "pageoffsetparam" else 1

    def _run(self, guess: Guess, pages: int) -> Run:
        run = self._trial.run(guess.applied(self._draft), pages=pages)
        status = run.error.status if isinstance(run.error, ApiError) else 0
        if (status is None and not run.replies[1:]) or status in (429, 502, 503, 504):
            self.obstacle = self.obstacle or str(run.error)
        return run

    def _identities(self, rows: Sequence[Row]) -> list[Hashable]:
        return [tuple(row[at] for at in self._keys) for row in rows] if self._keys else list(rows)


def _counts(guess: Guess) -> bool:
    return guess.setting in ("pagenumberparam", "pageoffsetparam")


def _with(guess: Guess, settings: dict[str, str]) -> Guess:
    return replace(guess, paging=guess.paging | settings)


def _is_not_found(run: Run) -> bool:
    return bool(run.replies) and run.replies[-1].status == 404
