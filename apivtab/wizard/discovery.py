"""From a draft that has only a request to one whose rows, columns and paging have been tried."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from apivtab.errors import ApiError
from apivtab.wizard.draft import Draft, Parameter
from apivtab.wizard.inference import Guess, guess_paging, infer
from apivtab.wizard.inference.guesses import is_position, is_size, is_usual_size
from apivtab.wizard.inference.hints import POSITION_OFFSET, POSITION_PAGE, Hints, hints_in
from apivtab.wizard.inference.trees import plain
from apivtab.wizard.proof import Proof, Prover
from apivtab.wizard.runs import Run
from apivtab.wizard.sample import Sample
from apivtab.wizard.trial import Trial

MOST_GUESSES = 16
_STRATEGIES = ("pageurlpath", "pagetokenpath", "pageoffsetparam", "pagenumberparam")
_SIZE_PARAMETERS = ("limit", "page_size", "per_page", "pageSize")
_BY_HAND = "Add the API's paging settings to this file."


class Discovery(Struct, kw_only=True):
    """`paging` is `proven` on a second page, `single` if nothing hints at more rows, or `doubtful`.

    `summary` says the same in a sentence. Where rows may be missing, `draft.notes` says why.
    """

    draft: Draft
    sample: Sample
    paging: Literal["proven", "single", "doubtful"]
    summary: str
    pages: list[Sample] = []  # Those after the first that were read.


def discover(trial: Trial, draft: Draft) -> Discovery:
    """Sends the draft, infers what it lacks, and proves its paging. Raises if the reply is a failure."""
    draft = _with_templates(draft)
    start, sample = _first_page(trial, draft)
    if draft.columns:
        return _proved(trial, start, sample, draft.parameters)
    found = _proved(trial, infer(start, sample), sample, draft.parameters)
    if found.pages:
        found.draft = infer(found.draft, sample, *found.pages)
    return found


def prove_paging(trial: Trial, draft: Draft, sample: Sample) -> Discovery:
    """Tries the draft's own paging, or else each guess, on page two. The draft needs its row path and columns."""
    draft = _with_templates(draft)
    start, first = _first_page(trial, draft) if any(map(is_position, draft.parameters)) else (draft, sample)
    return _proved(trial, start, first, draft.parameters)


def _with_templates(draft: Draft) -> Draft:
    """In `/items/page/{page}` the name is paging's own, and no input."""
    own = [each for each in draft.inputs if each.place == "path" and each.name in ("page", "offset")]
    parameters = [each for each in draft.parameters if each not in own or each.example or each.value]
    return replace(draft, parameters=parameters)


def _first_page(trial: Trial, draft: Draft) -> tuple[Draft, Sample]:
    """An address is often copied from a later page, and the table is to start at the first."""
    if _has_strategy(draft) or not any(map(is_position, draft.parameters)):
        attempts = [draft]
    else:
        without = [each for each in draft.parameters if not is_position(each)]
        rewound = [_rewound(each) if is_position(each) else each for each in draft.parameters]
        attempts = [replace(draft, parameters=without), replace(draft, parameters=rewound)]
    for attempt in attempts:
        sample = trial.send(attempt)
        if not sample.error:
            return attempt, sample
    raise ApiError(sample.error, sample.status)


def _rewound(parameter: Parameter) -> Parameter:
    name, value = plain(parameter.name), parameter.example or parameter.value
    first = "1" if POSITION_PAGE.fullmatch(name) else "0" if POSITION_OFFSET.fullmatch(name) else value
    return replace(parameter, value=value if value in ("0", "1") else first, example="")


def _has_strategy(draft: Draft) -> bool:
    return any(draft.paging.get(name) for name in _STRATEGIES)


def _proved(trial: Trial, draft: Draft, sample: Sample, asked: list[Parameter]) -> Discovery:
    if draft.is_local:
        summary = "A file has no further pages."
        return Discovery(draft=draft, sample=sample, paging="single", summary=summary)
    first = trial.run(replace(draft, paging=draft.paging | {"EnablePaging": "false"}), pages=1)
    if first.error:
        raise first.error
    if _has_strategy(draft):
        return _own_paging(trial, draft, sample)
    hints, rows = hints_in(draft, sample), len(first.rows)
    dropped = [each for each in asked if is_position(each) and all(each.name != kept.name for kept in draft.parameters)]
    prover = Prover(trial, draft, first.rows, hints)
    found = _search(prover, guess_paging(replace(draft, parameters=draft.parameters + dropped), sample))
    if found is None and not hints.signs_of_more(rows) and (hints.dormant or hints.more):
        found = _search_smaller(trial, draft, hints, rows)
    if found is None:
        return _unpaged(draft, sample, hints, rows, prover.obstacle)
    guess, proof = found
    draft = replace(proof.draft, notes=[*draft.notes, *proof.notes])
    outcome = "page 2 had new rows" if any(proof.run.pages[1:]) else "all rows fit on page 1 for now"
    paging: Literal["proven", "doubtful"] = "doubtful" if proof.notes else "proven"
    summary = f"It {guess.summary}; {outcome}."
    return Discovery(draft=draft, sample=sample, paging=paging, summary=summary, pages=_later(trial, proof.run))


def _search(prover: Prover, guesses: list[Guess]) -> tuple[Guess, Proof] | None:
    """The first guess that holds without a flaw, else the first that holds."""
    flawed = None
    for guess in guesses[:MOST_GUESSES]:
        if proof := prover.prove(guess):
            if not proof.notes:
                return guess, proof
            flawed = flawed or (guess, proof)
        if prover.obstacle:
            break
    return flawed


def _search_smaller(trial: Trial, draft: Draft, hints: Hints, rows: int) -> tuple[Guess, Proof] | None:
    """All rows fit on one page today. Smaller pages show how the API will page once they do not."""
    own = [each.name for each in draft.parameters if is_size(each)]
    others = [each for each in draft.parameters if not is_size(each)]
    for name in own or list(dict.fromkeys([*(hint.name for hint in hints.sizes), *_SIZE_PARAMETERS]))[:4]:
        size = Parameter(name=name, kind="constant", value=str((rows + 1) // 2))
        smaller = replace(draft, parameters=[*others, size])
        run = trial.run(replace(smaller, paging={"EnablePaging": "false"}), pages=1) if rows > 1 else None
        if run and not run.error and 0 < len(run.rows) < rows:
            sample = trial.send(smaller)
            found = _search(Prover(trial, smaller, run.rows, hints_in(smaller, sample)), guess_paging(smaller, sample))
            if found is None:
                return None
            guess, proof = found
            paging = {key: value for key, value in proof.draft.paging.items() if not key.startswith("pagesize")}
            whole = guess.applied(draft)
            return guess, proof._replace(draft=replace(whole, paging=whole.paging | paging))
    return None


def _own_paging(trial: Trial, draft: Draft, sample: Sample) -> Discovery:
    run = trial.run(draft, pages=2)
    first, second = [*run.pages, [], []][:2]
    signs = hints_in(draft, sample).signs_of_more(len(first))
    if run.error:
        doubt = f"The paging settings fail: {run.error}"
    elif second and not set(second) - set(first):
        doubt = "Page 2 only repeats rows of page 1, so the API does not page as the settings say."
    elif not second and run.complete and signs:
        doubt = (
            f"ROWS ARE MISSING: the paging settings find no second page, yet {signs[0].path} says that there is one."
        )
    else:
        summary = "Page 2 had new rows." if second else "All rows fit on page 1, so the paging settings are untried."
        paging: Literal["proven", "single"] = "proven" if second else "single"
        return Discovery(draft=draft, sample=sample, paging=paging, summary=summary, pages=_later(trial, run))
    return Discovery(draft=replace(draft, notes=[*draft.notes, doubt]), sample=sample, paging="doubtful", summary=doubt)


def _unpaged(draft: Draft, sample: Sample, hints: Hints, rows: int, obstacle: str) -> Discovery:
    """No guess held. What the reply says of further rows becomes a guard, so that a part never passes for the whole."""
    signs = hints.signs_of_more(rows)
    flags = [*hints.more, *hints.links, *hints.cursors, *hints.dormant]
    guards = {"hasmorepath": flags[0].path} if flags else {}
    if hints.totals and (hints.totals[0].number or 0) >= rows:
        guards["pagetotalpath"] = hints.totals[0].path
    if not signs and hints.dormant and plain(hints.dormant[0].name).endswith(("url", "uri", "link", "href", "next")):
        guards = {"pageurlpath": hints.dormant[0].path} | {
            k: v for k, v in guards.items() if v != hints.dormant[0].path
        }
    sizes = [int(each.example or each.value) for each in draft.parameters if is_size(each)]
    sizes += [hint.number or 0 for hint in hints.sizes]
    is_all = any(hint.number == rows and "total" in hint.name.lower() for hint in hints.totals)
    is_all = is_all or bool(hints.more or hints.dormant or hints.last_pages)
    stopped = f" The search for paging stopped at a failure: {obstacle}" if obstacle else ""
    if signs:
        outcome = "A query that reads past these rows fails" if guards else "The table has only these rows"
        doubt = (
            f"ROWS ARE MISSING: the reply looks paged ({signs[0].path.lstrip('!')} says more follow its {rows:,}), "
            f"but no way to get page 2 worked.{stopped} {outcome}. {_BY_HAND}"
        )
    elif not is_all and (rows in sizes or is_usual_size(rows) or obstacle):
        doubt = (
            f"Rows may be missing: the reply has exactly {rows:,}, as a page might, and no usual paging parameter gave "
            f"others.{stopped} If the API has more, add its paging settings to this file."
        )
    else:
        summary = "None: nothing suggests that there are more rows than this reply has."
        return Discovery(
            draft=replace(draft, paging=draft.paging | guards), sample=sample, paging="single", summary=summary
        )
    draft = replace(draft, paging=draft.paging | guards, notes=[*draft.notes, doubt])
    return Discovery(draft=draft, sample=sample, paging="doubtful", summary="Not found; see the warning.")


def _later(trial: Trial, run: Run) -> list[Sample]:
    return [Sample.of(reply, trial.redact) for reply, rows in zip(run.replies[1:], run.pages[1:], strict=True) if rows]
