"""What all strategies share: page size, totals, has-more, and when an ending is an error."""

from msgspec import Struct

from apivtab.errors import PagingError
from apivtab.paging.facts import Facts, Position, is_header, is_set
from apivtab.paging.rules import Rules
from apivtab.paging.strategies import Marker, Strategy

MAX_EMPTY_PAGES = 1000


class Pager(Struct, frozen=True):
    rules: Rules
    strategy: Strategy | None = None
    size_param: str | None = None
    size: int | None = None
    total_path: str | None = None
    more_path: str | None = None
    last_path: str | None = None
    enabled: bool = True

    @property
    def start(self) -> Position:
        return Position(self.strategy.first if self.strategy else None)

    @property
    def counts(self) -> bool:
        """Whether positions are worked out here, and not handed out by the server."""
        return self.strategy is not None and self.strategy.first is not None

    @property
    def reply_paths(self) -> tuple[str, ...]:
        own = (self.total_path, self.last_path, self.more_path and self.more_path.lstrip("! "))
        return tuple(
            path for path in (*own, *(self.strategy.paths if self.strategy else ())) if path and not is_header(path)
        )

    def advance(self, position: Position, facts: Facts) -> Position | None:
        """The next position; None at the true end; an error at a false one."""
        if self.strategy is None or not self.enabled:
            return None
        last_page = facts.count_at(self.last_path, self.strategy.param)
        known = position if last_page is None else position._replace(last_page=last_page)
        marker = self.strategy.following(known, facts)
        if marker is None and self.counts and not facts.records and self._has_more(facts):
            guess = self.strategy.guess(known._replace(stride=0))
            marker = None if guess == position.marker else guess
        return self.settle(known, facts, marker)

    def settle(self, position: Position, facts: Facts, marker: Marker) -> Position | None:
        """Weighs a way on, or the lack of one, against what the page says of the rest."""
        records = position.records + facts.records
        stated = facts.count_at(self.total_path)
        total = position.total if stated is None else stated
        more = self._has_more(facts)
        if more is None and self._silence_is_the_end(position):
            more = False
        empty_run = 0 if facts.records else position.empty_run + 1
        if empty_run and self.rules.onemptypage == "end":
            marker = more = None
        if marker is None or more is False or (self.counts and records == total and not more):
            if self.rules.onshort == "error":
                self._check_ending(records, total, more)
            return None
        if empty_run >= MAX_EMPTY_PAGES:
            raise PagingError(
                f"{MAX_EMPTY_PAGES:,} pages in a row were empty, yet each led on. "
                "If an empty page is this API's end, set onemptypage to end."
            )
        largest = max(position.largest, facts.records)
        return Position(
            marker,
            position.pages + 1,
            records,
            total,
            position.last_page,
            facts.records,
            largest,
            empty_run,
            bool(more),
        )

    def guess(self, position: Position) -> Position | None:
        """Where the page after this one probably is. After a short page there is probably none."""
        records = position.records + position.stride
        if not position.stride or self.strategy is None or (marker := self.strategy.guess(position)) is None:
            return None
        if records >= position.total if position.total is not None else position.stride < position.largest:
            return None
        return position._replace(marker=marker, pages=position.pages + 1, records=records)

    def was_foreseeable(self, position: Position, following: Position) -> bool:
        """False where pages vary in size, so that offsets which were guessed would be asked for in vain."""
        return not position.pages or self.strategy is None or self.strategy.guess(position) in (None, following.marker)

    def is_promised(self, position: Position) -> bool:
        """Whether the API has said that this page exists."""
        if not self.counts:
            return position.pages > 0
        # Where pages count from 0, the stated number may be that of all pages or that of the last.
        return position.is_announced or (position.last_page is not None and position.pages < position.last_page)

    def _has_more(self, facts: Facts) -> bool | None:
        if self.more_path is None or (value := facts.at(self.more_path.lstrip("! "))) is None:
            return None
        return is_set(value) != self.more_path.startswith("!")

    def _silence_is_the_end(self, position: Position) -> bool:
        """Many APIs leave has-more out, or make it null, on the last page. Only an earlier page proves the path."""
        is_negated = self.more_path is not None and self.more_path.startswith("!")
        return position.is_announced and self.counts and position.last_page is None and not is_negated

    def _check_ending(self, records: int, total: int | None, more: bool | None) -> None:
        mend = "Check the file's paging settings or, if this API ends like that, set onshort to end."
        if more:
            raise PagingError(
                f"after {records:,} rows {self.more_path} says that more follow, but not how to get them. {mend}"
            )
        if total is not None and records < total:
            raise PagingError(
                f"the pages ended after {records:,} rows, but the API states a total of {total:,}. {mend}"
            )
