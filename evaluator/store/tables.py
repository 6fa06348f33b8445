"""Reads the tables of a run, whether it has ended, is live or was killed."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from evaluator.errors import InputError
from evaluator.records.tables import COLUMNS, KEY_COLUMNS, ZERO
from evaluator.steps import with_progress
from evaluator.store.counting import is_answered, is_too_long
from evaluator.store.folder import Folder
from evaluator.store.inventory import read_inventory
from evaluator.store.ledger import read_ledger
from evaluator.store.parts import UNREADABLE, Part, is_sound, parse_part_name, part_name, salvage
from evaluator.store.segments import check_end, list_segments, piece_name, piece_sizes, read_pieces, read_segment
from evaluator.store.table import CellName, Numbers, Table, Windows

_MONEY_IS_KEPT = "their cost counts as unconfirmed, also against the budget"
_REMEDIES = defaultdict(
    lambda: "which a resume asks for again where it needs them",
    samples="which a resume asks for again",
    scores="which a resume makes again from the answers",
    calls=f"and {_MONEY_IS_KEPT}",
)


class Tables:
    """A snapshot in which each sample, score and call appears once: the latest row stands.

    Rows that cannot be read are left out, and the folder's `damage` says so. Threads may share it.
    """

    def __init__(self, folder: Folder, cells: Iterable[CellName] = ()) -> None:
        """Reading is quickest in the order of `cells`."""
        self.folder = folder
        self._cells = {cell: number for number, cell in enumerate(cells)}
        self._sources: dict[str, dict[int, pa.Table | None]] = {table: {} for table in COLUMNS}
        """By table and number: the journal's rows, or None for a part on disk."""
        self._opened: dict[str, tuple[Table, Windows]] = {}
        self._lock = threading.RLock()
        self._later: Tables | None = None
        self._unbilled: Decimal | None = None
        self.damaged: set[str] = set()
        """The names of such parts."""
        # What tells of rows is read before them, and the journal before the parts that it is sealed into meanwhile.
        self.inventory = read_inventory(folder)
        self.ledger = read_ledger(folder)
        sizes = piece_sizes(folder) if self.ledger else {}
        segments = list_segments(folder)
        unread = [n for n, pieces in segments.items() if not self._hold(n, read_segment(folder, n, pieces))]
        listed = self._list_parts()
        sealed = set(listed.values())
        for segment in set(unread) - sealed:  # it has lost its first piece
            self._hold(segment, read_pieces(folder, segment, segments[segment]))
        # The number of a segment that is lost is not used again.
        ends = [entry.journal.segment for entry in self.ledger.values() if entry.journal]
        lost = [found[1] for found in map(parse_part_name, self.inventory.parts) if found]
        self.last_segment = max([*segments, *sealed, *ends, *lost], default=0)
        self._note_missing(set(listed), max(sealed, default=0), sizes)

    def __getitem__(self, table: str) -> Table:
        return self._with_windows(table)[0]

    def release(self) -> None:
        """Give back the memory of the indexes. Any later read makes them again."""
        with self._lock:
            self._opened.clear()

    def _with_windows(self, table: str) -> tuple[Table, Windows]:
        with self._lock:
            if table not in self._opened:
                self._opened[table] = (found := self._open(table)), Windows(found, partial(self.take, table))
            return self._opened[table]

    def _windows(self, table: str) -> Windows:
        return self._with_windows(table)[1]

    @property
    def cells(self) -> list[CellName]:
        """Those that it was given, and those of the tables that have been read."""
        return list(self._cells)

    def read(self, table: str, model: str, suite: str, columns: Sequence[str]) -> Iterator[pa.Table]:
        """One model's rows on one suite with their key columns, in the order of their keys, some at a time."""
        if rows := self.rows_of(table, model, suite):
            wanted = tuple(dict.fromkeys([*KEY_COLUMNS[table], *columns]))
            yield from (found for _, found in self._windows(table).read(wanted, rows))

    def rows_of(self, table: str, model: str, suite: str) -> range:
        """Their numbers."""
        found = self[table]
        return found.rows_of(self._cells[model, suite]) if len(found) and (model, suite) in self._cells else range(0)

    def scan(self, table: str, cells: Sequence[CellName], columns: Sequence[str]) -> Iterator[pa.Table]:
        """As `read`, for many cells at a time. Each row has its `number`, and its `cell` as a place in `cells`."""
        found, wanted = self[table], tuple(dict.fromkeys([*KEY_COLUMNS[table], *columns]))
        places = np.full(len(self._cells), -1, np.int32)
        for place, cell in enumerate(cells):
            if cell in self._cells:
                places[self._cells[cell]] = place
        owners = places[found.cells]
        edges = np.flatnonzero(np.diff(owners >= 0, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2).tolist():
            for first, rows in self._windows(table).read(wanted, range(start, stop)):
                numbers = np.arange(first, first + len(rows), dtype=np.int32)
                yield rows.append_column("cell", [owners[numbers]]).append_column("number", [numbers])

    def take(self, table: str, columns: Sequence[str], rows: Numbers) -> pa.Table:
        """By their numbers."""
        try:
            return self[table].take(columns, rows)
        except UNREADABLE:  # a live run has moved them to a new part, or theirs was damaged just now
            return self._take_from_later(table, columns, rows)

    def audit(self) -> Decimal:
        """Check every part, and the tables against each other, which also shows losses that no inventory knows of.

        Return what the stored answers and scores cost beyond the calls that are left.
        """
        if self._unbilled is None:
            spent = {table: self._cost_in(table) for table in COLUMNS}
            self._unbilled = max(spent["samples"] + spent["scores"] - spent["calls"], ZERO)
            if self._unbilled and not self.inventory.losses:
                self._note_unlisted("calls", f"lacked calls that were paid for; {_MONEY_IS_KEPT}")
        return self._unbilled

    def unrecorded_usd(self, recorded: Mapping[int, Decimal]) -> Decimal:
        """What may have been spent on calls that have no row, given what each sitting's rows add up to."""
        return max(self.spent_beyond(recorded), self.audit())

    def spent_beyond(self, recorded: Mapping[int, Decimal]) -> Decimal:
        """A killed sitting may have spent up to its ceiling, and any other has spent what the inventory says."""
        most = dict(self.inventory.spent_usd)
        for sitting, entry in read_ledger(self.folder).items():
            most[sitting] = max(entry.ceiling_usd, most.get(sitting, ZERO))
        return sum((max(usd - recorded.get(sitting, ZERO), ZERO) for sitting, usd in most.items()), ZERO)

    def _hold(self, segment: int, tables: dict[str, pa.Table] | None) -> bool:
        for table, rows in (tables or {}).items():
            self._sources[table][segment] = rows
        return tables is not None

    def _list_parts(self) -> dict[str, int]:
        listed = {}
        for table, sources in self._sources.items():
            for name in self.folder.entries(table):
                if found := parse_part_name(name):
                    sources.setdefault(found[1], None)
                    listed[name] = found[1]
        return listed

    def _note_missing(self, listed: set[str], last_sealed: int, journal: dict[str, int]) -> None:
        missing = self.inventory.parts.keys() - listed
        ends = {sitting: entry.journal for sitting, entry in self.ledger.items() if entry.journal}
        # A live run may have replaced parts since the inventory was read.
        inventory = read_inventory(self.folder) if missing or ends else self.inventory
        for name in sorted(missing & inventory.parts.keys()):
            self.folder.damage.note(name, f"was missing; {loss_of(name, self.inventory.parts[name])}")
        for sitting, end in ends.items():
            is_sealed = end.segment <= last_sealed and piece_name(end.segment, end.piece) not in journal
            if not is_sealed and sitting not in inventory.spent_usd:
                check_end(self.folder, end, journal)

    def _open(self, table: str) -> Table:
        try:
            sources = with_progress(f"Checking the {table}", sorted(self._sources[table].items()))
            parts = [self._open_part(table, part_name(table, number), rows) for number, rows in sources]
            found = Table(table, [part for part in parts if part], self._number_cell)
        except FileNotFoundError:  # a live run has moved its rows to a new part
            self._sources[table] = Tables(self.folder)._sources[table]
            return self._open(table)
        if table == "scores" and len(found):
            self._drop_scores_without_answers(found)
        return found

    def _number_cell(self, cell: CellName) -> int:
        return self._cells.setdefault(cell, len(self._cells))

    def _open_part(self, table: str, name: str, unsealed: pa.Table | None) -> Part | None:
        if unsealed:
            return Part(self.folder, name, unsealed)
        with self.folder.open(name) as file:
            content = file.read()
        if is_sound(content):
            return Part(self.folder, name, pq.read_metadata(pa.BufferReader(content)))
        self.damaged.add(name)
        rows, out_of = salvage(table, content, list(COLUMNS[table]))
        stored = self.inventory.parts.get(name, out_of)
        lost = None if stored is None else max(0, stored - len(rows or ()))
        self.folder.damage.note(name, f"was damaged; {loss_of(name, lost)}")
        return Part(self.folder, name, rows) if rows else None

    def _drop_scores_without_answers(self, scores: Table) -> None:
        """Such a score must not pass for that of the answer which is bought next."""
        samples = self["samples"]
        statuses = self._windows("samples").read(("status",), range(len(samples)))
        answered = np.concatenate([np.empty(0, bool), *(is_answered(rows) for _, rows in statuses)])
        if answered.all() and np.array_equal(scores.keys, samples.keys) and np.array_equal(scores.cells, samples.cells):
            return
        keys = np.union1d(samples.keys, scores.keys)

        def sample_of(table: Table) -> NDArray[np.int64]:
            return table.cells.astype(np.int64) * len(keys) + keys.searchsorted(table.keys)

        scored = sample_of(scores)
        if not (kept := np.isin(scored, sample_of(samples)[answered])).all():
            scores.keep(np.flatnonzero(kept))
            if lost := len(np.setdiff1d(scored, sample_of(samples))):
                self._note_unlisted("samples", f"lacked {lost:,} answers that had scores; a resume asks for them again")

    def _cost_in(self, table: str) -> Decimal:
        everything = range(len(self[table]))
        costs = (pc.sum(rows["cost_usd"]).as_py() for _, rows in self._windows(table).read(("cost_usd",), everything))
        return sum(filter(None, costs), ZERO)

    def _note_unlisted(self, table: str, fault: str) -> None:
        """Unless one of its parts, or the journal, has been named already."""
        if not any(name.startswith((table, "journal")) for name in self.folder.damage.found):
            self.folder.damage.note(f"{table}/", fault)

    def _take_from_later(self, table: str, columns: Sequence[str], rows: Numbers) -> pa.Table:
        with self._lock:
            later = self._later = self._later or Tables(self.folder, self._cells)
        candidates = np.flatnonzero(np.isin(later[table].keys, self[table].keys[rows]))
        numbers = dict(zip(later[table].identities(candidates), candidates.tolist(), strict=True))
        try:
            return later[table].take(columns, np.array([numbers[each] for each in self[table].identities(rows)]))
        except (KeyError, *UNREADABLE) as error:
            self._later = None
            raise InputError(f"{self.folder.label}: its {table} changed while they were read; try again") from error

    def has_answers(self, model: str, suite: str) -> bool:
        """Or replies towards one."""
        parts = self.read("samples", model, suite, ["status", "finish_reason"])
        if any((is_answered(rows) & ~is_too_long(rows)).any() for rows in parts):
            return True
        return next(self.read("replies", model, suite, []), None) is not None


def loss_of(part: str, rows: int | None) -> str:
    if rows == 0:
        return "all its rows could still be read"
    table = part.partition("/")[0]
    return f"{'its' if rows is None else format(rows, ',')} {table} were lost, {_REMEDIES[table]}"
