"""The sync of one table: look at the file, fetch what it lacks, publish."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, date, datetime
from pathlib import Path

from apivtab.errors import ApiError, AuthError, DataError, Error, PagingError, ProgrammingError, ReplyError
from apivtab.sqlite.connection import Connection
from apivtab.sync import marks, records
from apivtab.sync.changes import Change, plan_change
from apivtab.sync.fingerprint import Fingerprint, Signer
from apivtab.sync.meter import Meter
from apivtab.sync.parts import Part, parts_of
from apivtab.sync.publishing import Publication, declarations_for
from apivtab.sync.reading import Job, Pass
from apivtab.sync.report import TableReport
from apivtab.sync.request import Request
from apivtab.sync.selection import Selection
from apivtab.sync.settling import check_keys_are_set, keep_newest, settled
from apivtab.sync.stage import Checkpoint, Stage
from apivtab.sync.target import Stored, count_rows, stored_table, transaction
from apivtab.values.dates import instant_text

_LOG = logging.getLogger("apivtab")
# After this many parts in a row, the API is taken to be down.
_MOST_OUTAGES = 3
_SHOWN_PARTS = 10
# Pages that took less time than this are read again, as that costs little and leaves nothing stale.
_LONG_SECONDS = 60
_CATCH_UP_SECONDS = 3600


class TableSync:
    def __init__(
        self,
        connection: Connection,
        path: Path,
        request: Request,
        stage: Stage,
        report: TableReport,
        select: Callable[[Stored | None], Selection],
        today: date,
    ) -> None:
        self._path = path
        self._request = request
        self._stage = stage
        self._report = report
        self._today = today
        self._redactors = [source.profile.options.secrets.redact for source in connection.profiles.values()]
        stored = None
        self._finished: dict[str, Fingerprint] = {}
        if path.exists():
            with transaction(path, request.wait) as db:
                stored = stored_table(db, report.name)
                self._finished = records.finished_parts(db, report.name)
        self._record = stored.record if stored else None
        self._selection = selection = select(stored)
        if request.incremental and not selection.key:
            mend = 'Write key="true" on its attr in the RSD file, or name it' if selection.table else "Name it"
            raise ProgrammingError(f"--incremental updates rows by their key, but there is none. {mend} with --key.")
        self._damage = _damage(stored, plan_change(stored, selection, request), selection)
        self._signer = Signer(selection, today)
        self._meter = Meter(report.name, request.progress)
        self._job = Job(connection, selection, repr(self._signer.fingerprint), self._signer.digest, self._meter.page)
        self._catches_up = selection.mark is not None and not marks.why_unsent(selection, selection.mark)
        report.rows = stored.row_count if stored else 0

    def run(self) -> None:
        record = self._record
        if self._request.each:
            self._backfill(parts_of(self._selection, self._request.each.values()))
        elif self._selection.mark is not None:
            self._increment(self._selection.mark)
            if self._report.resumed and self._catches_up:
                # Rows may have changed on the finished pages since the run that was cut short.
                self._damage = None
                self._increment(self._selection.mark)
        elif record and not self._difference(record.details.fingerprint):
            # Every row is fetched, so the mark that held before still holds.
            self._sync(self._job, marks.Mark(record.mark, record.details.highest))
        else:
            self._sync(self._job, marks.Mark())

    def _difference(self, earlier: Fingerprint) -> str | None:
        return self._signer.difference(earlier, self._request.same_account)

    def _increment(self, place: int) -> None:
        selection, record, field = self._selection, self._record, self._selection.fields[place]
        lookback = marks.read_lookback(self._request.lookback, field)
        mark, job = marks.Mark(), self._job._replace(bindings={"mark": marks.lowest(field)})
        if record and record.mark is not None and not self._request.refresh:
            other_column = f"it is of {record.mark_column}" if record.mark_column != field.name else None
            if reason := other_column or self._difference(record.details.fingerprint) or self._damage:
                self._note(f"the saved mark is not used, since {reason}. Every row is fetched.")
            else:
                mark = marks.Mark(record.mark, record.details.highest)
        if reason := marks.why_unsent(selection, place):
            self._note(f"every row is fetched each time, since {reason}.")
        elif record and mark.safe is not None:
            bound = marks.lower_bound(selection, place, mark.safe, lookback)
            if bound is not None:
                job = job._replace(bindings={"mark": bound}, bound=bound, known_scans=frozenset(record.details.scans))
        self._sync(job._replace(run=job.run + self._signer.digest((job.bound, sorted(job.known_scans)))), mark)

    def _backfill(self, parts: list[Part]) -> None:
        finished = {} if self._request.refresh or self._damage else self._finished
        reasons = {label: self._difference(earlier) for label, earlier in finished.items()}
        due = [part for part in parts if reasons.get(part.label, "it is missing")]
        for reason in {reasons[part.label] for part in due if part.label in reasons}:
            self._note(f"parts are fetched again, since {reason}.")
        self._meter.parts_due, self._report.parts_kept = len(due), len(parts) - len(due)
        failures: dict[str, Error] = {}
        outages = 0
        for part in due:
            try:
                job = self._job._replace(run=self._job.run + self._signer.digest(part.label), bindings=part.bindings)
                self._sync(job, marks.Mark(), part)
                self._report.parts += 1
                outages = 0
            except (ApiError, DataError) as error:
                failures[part.label] = error
                outages = outages + 1 if _is_outage(error) else 0
                if outages == _MOST_OUTAGES or (isinstance(error, AuthError) and error.status != 403):
                    break
            self._meter.parts_done += 1
        if failures:
            first = next(iter(failures.values()))
            shown = "; ".join(list(failures)[:_SHOWN_PARTS]) + ("; ..." if len(failures) > _SHOWN_PARTS else "")
            missing = len(due) - self._report.parts
            first.args = (
                f"{first} Failed for {shown}. A rerun fetches only what is missing: {missing:,} of the parts.",
            )
            raise first

    def _is_fresh(self, saved: Checkpoint) -> bool:
        """Whether to go on from the pages of a run that was cut short. Their rows may have changed or gone since."""
        if self._request.refresh or self._request.resume:
            return self._request.resume
        pause = time.time() - saved.started - saved.seconds
        if self._catches_up:
            return -1 < pause < _CATCH_UP_SECONDS
        # Any long pass publishes rows as old as itself. These are no older than a pass at half the speed leaves.
        return saved.seconds >= _LONG_SECONDS and -1 < pause <= saved.seconds

    def _fetch(self, job: Job) -> Pass:
        try:
            reading = settled(job, self._stage, self._stage.checkpoint(job.run, self._is_fresh))
        except ApiError as error:
            if self._stage.has_checkpoint and not (self._catches_up or self._request.resume or self._request.each):
                error.args = (f"{error} To go on from the finished pages, as they were read, add --resume.",)
            raise
        if reading.resumed_rows and not self._catches_up:
            self._note(
                f"{reading.resumed_rows:,} of the rows are as an earlier run read them, from {_time(reading.started)} "
                "UTC on. --refresh reads them again."
            )
        return reading

    def _sync(self, job: Job, mark: marks.Mark, part: Part | None = None) -> None:
        selection, stage, report = self._selection, self._stage, self._report
        # Pages that an earlier run has published are nothing to go on from.
        job = job._replace(run=f"{job.run} {self._record.details.serial if self._record else 0}")
        reading = self._fetch(job)
        if selection.mark is not None:
            check_keys_are_set(stage, selection)
            mark = marks.advanced(mark, stage, reading, selection, selection.mark)
        if reading.repeats:
            keep_newest(stage, selection)
        declared = declarations_for(stage, selection)
        with transaction(self._path, self._request.wait, stage.path) as db:
            # The user may have changed the table during the fetch.
            stored = stored_table(db, selection.name)
            change = plan_change(stored, selection, self._request)
            damage = _damage(stored, change, selection)
            if damage and job.bound is not None:
                raise DataError(f"{damage} since the fetch began. Sync again.")
            publication = Publication(db, selection, self._request, stored, change)
            publication.write(declared, part)
            record = self._new_record(stored.record if stored else None, change, reading, mark)
            record.row_count = count_rows(db, selection.name)
            records.write_record(db, record)
            if damage or not part:
                records.forget_parts(db, selection.name)
            if part:
                records.write_part(db, record, self._redacted(part.label), stage.count, part.is_over(self._today))
        stage.reset()
        self._record = record
        report.rows, report.mark = record.row_count, mark.safe if self._request.incremental else None
        report.fetched += stage.count
        report.resumed += reading.resumed_rows
        for note in publication.notes:
            self._note(note)

    def _new_record(
        self, earlier: records.Record | None, change: Change, reading: Pass, mark: marks.Mark
    ) -> records.Record:
        selection = self._selection
        made = earlier.details.columns if earlier else {}
        columns = {field.name.lower(): field.declared for field in selection.fields}
        columns |= {name: made[name] for column in change.extras if (name := column.name.lower()) in made}
        mark_column = earlier.mark_column if earlier and mark.safe is not None else None
        return records.Record(
            name=selection.name,
            source=selection.origin if self._signer.may_hold_secret else self._redacted(selection.source),
            mode=self._request.mode,
            synced_at=_time(reading.started),
            row_count=0,
            mark_column=mark_column if selection.mark is None else selection.fields[selection.mark].name,
            mark=mark.safe,
            details=records.Details(
                fingerprint=self._signer.fingerprint,
                columns=columns,
                serial=earlier.details.serial + 1 if earlier else 1,
                highest=mark.highest,
                scans=[] if mark.safe is None else sorted(reading.scans),
            ),
        )

    def _redacted(self, text: str) -> str:
        for redact in self._redactors:
            text = redact(text)
        return text

    def _note(self, text: str) -> None:
        if text not in self._report.notes:
            self._report.notes.append(text)
            _LOG.warning("%s: %s", self._report.name, text)


def _damage(stored: Stored | None, change: Change, selection: Selection) -> str | None:
    """Why the table may lack what its mark or its list of parts vouches for."""
    if stored is None or change.is_afresh:
        return "the table is made afresh"
    if any(field.name.lower() not in stored.columns for field in selection.fields):
        return "the table lacks a column"
    return "rows were deleted from the table" if stored.has_lost_rows else None


def _time(seconds: float) -> str:
    return instant_text(datetime.fromtimestamp(int(seconds), UTC))


def _is_outage(error: Error) -> bool:
    if not isinstance(error, ApiError) or isinstance(error, ReplyError | PagingError):
        return False
    return error.status is None or error.status == 429 or error.status >= 500
