"""One table's standing rows, numbered by cell and key, and read by those numbers from whichever parts hold them."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evaluator.records.tables import KEY_COLUMNS, empty_table, sample_keys
from evaluator.store.parts import LARGE_COLUMNS, Part

WINDOW_BYTES = 24 * 2**20
_BYTES_A_VALUE = 16
_MOST_WINDOWS = 4
_LONGEST_CACHED_READ = 100_000
"""A longer read uses up its windows, and keeping the last would only hold memory."""
_INDEX_TYPES = np.int32, np.int64, np.int32, np.int32, np.int32, np.float32

CellName = tuple[str, str]
"""The tables' `model` and `suite`."""
Numbers = NDArray[np.intp]


class Table:
    """It keeps a few numbers for each row, and none of its values."""

    def __init__(self, name: str, parts: list[Part], number_cell: Callable[[CellName], int]) -> None:
        """`parts` come oldest first."""
        self.name, self.parts = name, parts
        self._metric_names: dict[str, int] = {}
        self._columns: list[NDArray[Any]] = [np.empty(sum(map(len, parts)), kind) for kind in _INDEX_TYPES]
        start = 0
        for number, part in enumerate(parts):
            for column, values in zip(self._columns, self._describe(number, part, number_cell), strict=True):
                column[start : start + len(part)] = values
            start += len(part)
        self.keep(_latest(*self._columns[:3]))

    def keep(self, rows: Numbers) -> None:
        """Only these stand. Call it before any is read."""
        for number, column in enumerate(self._columns):
            self._columns[number] = column[rows]
        self.cells, self.keys, self._metrics, self.part_of, self._offsets, self.sizes = self._columns

    def __len__(self) -> int:
        return len(self.cells)

    def rows_of(self, cell: int) -> range:
        return range(*self.cells.searchsorted(np.array([cell, cell + 1], np.int32)).tolist())

    def storing_order(self, rows: Numbers) -> NDArray[np.int64]:
        """It is greater for a row of a cell that was stored later."""
        ranks = np.array([n - len(self.parts) * part.holds_moved_rows for n, part in enumerate(self.parts)], np.int64)
        order: NDArray[np.int64] = ranks[self.part_of[rows]] << 32 | self._offsets[rows]
        return order

    def identities(self, rows: Numbers) -> list[tuple[int, int, str]]:
        """They name the same rows in a later snapshot."""
        names = [*self._metric_names] or [""]
        metrics = [names[each] for each in self._metrics[rows].tolist()]
        return list(zip(self.cells[rows].tolist(), self.keys[rows].tolist(), metrics, strict=True))

    def by_part(self, rows: Numbers) -> Iterator[Numbers]:
        """For each part, the places in `rows` of those that it holds."""
        order = np.argsort(owners := self.part_of[rows], kind="stable")
        yield from np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(rows) else ()

    def take(self, columns: Sequence[str], rows: Numbers) -> pa.Table:
        groups = list(self.by_part(rows))
        found = [self.parts[self.part_of[rows[each[0]]]].read(columns, self._offsets[rows[each]]) for each in groups]
        if len(found) <= 1:
            return found[0] if found else empty_table(self.name, columns)
        return pa.concat_tables(found).take(np.argsort(np.concatenate(groups)))

    def window_starts(self, columns: Sequence[str]) -> Numbers:
        """Cuts the rows into stretches that fit in memory. The last number is where the last stretch ends."""
        before = np.full(len(self) + 1, _BYTES_A_VALUE * len(columns), np.float64)
        before[0] = 0
        if not LARGE_COLUMNS.isdisjoint(columns):
            before[1:] += self.sizes
        starts = np.cumsum(before, out=before).searchsorted(np.arange(0, before[-1], WINDOW_BYTES))
        return np.unique(np.append(starts, len(self)))

    def _describe(self, number: int, part: Part, number_cell: Callable[[CellName], int]) -> list[np.ndarray]:
        rows = part.read(["model", "suite", *KEY_COLUMNS[self.name]])
        (models, model_names), (suites, suite_names) = _encoded(rows["model"]), _encoded(rows["suite"])
        pairs, members = np.unique(models.astype(np.int64) * len(suite_names) + suites, return_inverse=True)
        names = (divmod(pair, len(suite_names)) for pair in pairs.tolist())
        cells = np.array([number_cell((model_names[model], suite_names[suite])) for model, suite in names], np.int32)
        metrics = np.zeros(len(rows), np.int32)
        if "metric" in rows.column_names:
            codes, metric_names = _encoded(rows["metric"])
            known = self._metric_names
            metrics = np.array([known.setdefault(name, len(known)) for name in metric_names], np.int32)[codes]
        return [
            cells[members],
            np.asarray(rows["call_id"], np.int64) if "call_id" in rows.column_names else sample_keys(rows),
            metrics,
            np.full(len(rows), number, np.int32),
            np.arange(len(rows), dtype=np.int32),
            np.array([part.row_bytes[name] for name in suite_names], np.float32)[suites],
        ]


class Windows:
    """Reads a table a stretch at a time and keeps the last few, so that many small cells cost one read."""

    def __init__(self, table: Table, take: Callable[[Sequence[str], Numbers], pa.Table]) -> None:
        self._starts = lru_cache(64)(table.window_starts)
        self._kept_window = lru_cache(_MOST_WINDOWS)(lambda columns, start, stop: take(columns, np.arange(start, stop)))

    def read(self, columns: tuple[str, ...], rows: range) -> Iterator[tuple[int, pa.Table]]:
        """Each piece comes with the number of its first row."""
        starts = self._starts(columns)
        bounds = starts[starts.searchsorted(rows.start, "right") - 1 : starts.searchsorted(rows.stop) + 1].tolist()
        window = self._kept_window if len(rows) <= _LONGEST_CACHED_READ else self._kept_window.__wrapped__
        for start, stop in pairwise(bounds) if rows else ():
            first = max(start, rows.start)
            yield first, window(columns, start, stop).slice(first - start, min(stop, rows.stop) - first)


def _latest(cells: np.ndarray, keys: np.ndarray, metrics: np.ndarray) -> Numbers:
    """In order, the last of the rows that agree in all three."""
    order = np.lexsort((metrics, keys, cells))  # it is stable
    is_last = np.arange(len(order)) == len(order) - 1
    for column in (cells, keys, metrics):
        ordered = column[order]
        is_last[:-1] |= ordered[1:] != ordered[:-1]
    latest: Numbers = order[is_last]
    return latest


def _encoded(column: pa.ChunkedArray) -> tuple[NDArray[np.int32], list[str]]:
    encoded = column.combine_chunks().dictionary_encode()
    return np.asarray(encoded.indices), encoded.dictionary.to_pylist()
