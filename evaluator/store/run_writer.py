"""One sitting's hold on a run folder, from taking the lock to sealing the tables."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal

from evaluator.errors import EvaluatorError, InputError, RunError
from evaluator.records.tables import COLUMNS
from evaluator.steps import with_progress
from evaluator.store import ledger
from evaluator.store.compaction import compact
from evaluator.store.folder import Folder
from evaluator.store.journal import Journal
from evaluator.store.lock import lock
from evaluator.store.manifest import Manifest, read_manifest, write_manifest
from evaluator.store.migrations.folder import migrate, open_tables
from evaluator.store.segments import check_journal, list_segments, seal
from evaluator.store.tables import Tables

REPORT = "report.json"
PAGE = "report.html"
OUR_NAMES = {*COLUMNS, "journal", "ledger", REPORT, PAGE}


def _taken_names(folder: Folder) -> set[str]:
    """A folder of the user's own that is called `replies` can share its name, since only parts are read from it."""
    return (OUR_NAMES - {"replies"}) & folder.entries("").keys()


class RunWriter:
    journal: Journal
    manifest: Manifest

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._made_folder = folder.local is not None and not folder.local.exists()
        self.begun = False
        with self.failing_as(InputError):
            self._lock = lock(folder)
        try:
            with self.failing_as(InputError):
                self.earlier = read_manifest(folder)
                if not self.earlier and (taken := _taken_names(folder)):
                    raise InputError(f"{folder.label}: holds '{min(taken)}' but no manifest.json; name another folder")
                self.stored = open_tables(folder, self.earlier) if self.earlier else Tables(folder)
                """As the sitting found them, or as they were last read."""
                self.stored.audit()
        except BaseException:
            self.release()
            raise

    @property
    def sitting(self) -> int:
        return self.manifest.sittings[-1].number

    @property
    def keeping_up(self) -> bool:
        return not (self.journal.lagging or self.journal.failure or self._lock.lost)

    def begin(self, manifest: Manifest) -> None:
        with self.failing_as(RunError):
            self.folder.drop_drafts()
            if self.earlier:
                migrate(self.folder, self.earlier, self.stored)
            write_manifest(self.folder, manifest)
            self.folder.delete(REPORT)
            self.folder.delete(PAGE)
        self.manifest, self.begun = manifest, True
        self._ledger = ledger.Ledger(self.folder, self.sitting)
        first_segment = self.stored.last_segment + 1
        if self.folder.damage.found:  # new rows must not meet what is left of the lost ones
            self.seal()
            first_segment = max(first_segment, self.stored.last_segment + 1)
        self._known_damage = set(self.folder.damage.found)
        with self.failing_as(RunError):
            left_by_kills = list_segments(self.folder)
        self.journal = Journal(self.folder, first_segment)
        self.journal.seal_soon(left_by_kills)

    def check(self) -> None:
        if self._lock.lost:
            raise RunError(f"{self.folder.label}: its lease could not be renewed; check the store, then resume")
        if self.journal.failure:
            with self.failing_as(RunError):
                raise self.journal.failure

    def store_ceiling(self, ceiling: Decimal) -> None:
        with self.failing_as(RunError):
            self._ledger.write(ceiling, self.journal.end)

    def end(self) -> None:
        """Store the last rows and how the sitting ended."""
        self.journal.close()
        self._ledger.close()
        with self.failing_as(RunError):
            if self.journal.whole and self._journal_is_intact():
                ledger.clear_ceiling(self.folder, self.sitting)
            self.check()
            write_manifest(self.folder, self.manifest)

    def _journal_is_intact(self) -> bool:
        """If it was damaged during the sitting, only the ledger knows what the lost calls cost."""
        check_journal(self.folder, self.journal.end)
        return not any(name.startswith("journal/") for name in self.folder.damage.found.keys() - self._known_damage)

    def seal(self) -> None:
        with self.failing_as(RunError):
            for segment, pieces in with_progress("Writing the tables", list_segments(self.folder).items()):
                seal(self.folder, segment, pieces)
            ledger.repair_ledger(self.folder)
            if compact(self.read()):
                self.read()
        if local := self.folder.local:
            for leftover in ("journal", "ledger"):
                with suppress(OSError):
                    (local / leftover).rmdir()

    def read(self) -> Tables:
        """Bring `stored` up to date."""
        self.stored.release()  # others may hold on to it
        with self.failing_as(RunError):
            self.stored = Tables(self.folder, self.manifest.cell_names)
        return self.stored

    def release(self) -> None:
        # While the lock is held, no other run can have begun in the folder.
        if self._made_folder and not self.begun and self.folder.local:
            shutil.rmtree(self.folder.local, ignore_errors=True)
        with suppress(OSError):
            self._lock.release()

    @contextmanager
    def failing_as(self, kind: type[EvaluatorError]) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = error.strerror or str(error).splitlines()[0]
            remedy = "check the location and its free space"
            if self.begun:
                remedy += ", then run the same command again"
            raise kind(f"{self.folder.label}: cannot write the results ({cause}); {remedy}") from error
