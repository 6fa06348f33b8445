"""Reads the tables of a run, whether it has ended, is live or was killed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from evaluator.errors import InputError
from evaluator.records.tables import COLUMNS
from evaluator.store.folder import Folder
from evaluator.store.segments import Partition, list_segments, part_name, read_segment, write_part

_PART = re.compile(r"(\w+)/model=([^/]+)/suite=([^/]+)/part-(\d+)\.parquet")
_KEY_COLUMNS = {"samples": ["position", "repeat"], "scores": ["position", "repeat", "metric"], "calls": ["call_id"]}


class Tables:
    """A snapshot in which each sample, score and call appears once: the latest row stands."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._parts: dict[Partition, dict[int, pa.Table | None]] = defaultdict(dict)
        # The journal comes first: a segment that is sealed meanwhile is then found among the parts.
        segments = list_segments(folder)
        for segment, pieces in segments.items():
            for partition, rows in (read_segment(folder, segment, pieces) or {}).items():
                self._parts[partition][segment] = rows
        for table in COLUMNS:
            for name in folder.entries(table, recursive=True):
                if found := _PART.fullmatch(name):
                    self._parts[table, unquote(found[2]), unquote(found[3])].setdefault(int(found[4]), None)
        self.last_segment = max([*segments, *(max(parts) for parts in self._parts.values())], default=0)

    def read(self, table: str, model: str, suite: str, columns: Sequence[str]) -> Iterator[pa.Table]:
        """One model's rows on one suite, a part at a time, newest first."""
        for _, rows, standing in self._walk((table, model, suite), columns):
            if standing.any():
                yield rows if standing.all() else rows.filter(standing)

    def drop_superseded(self) -> None:
        """Rewrite the parts that hold a replaced row, so that other programs read the same as we do."""
        for partition in list(self._parts):
            for segment, _, standing in self._walk(partition, []):
                name = part_name(partition, segment)
                if not standing.any():
                    self._folder.delete(name)
                elif not standing.all():
                    write_part(self._folder, name, self._load(name, None).filter(standing))

    def _walk(self, partition: Partition, columns: Sequence[str]) -> Iterator[tuple[int, pa.Table, NDArray[np.bool_]]]:
        wanted = list(dict.fromkeys([*_KEY_COLUMNS[partition[0]], *columns]))
        seen = np.empty(0, np.int64)
        metrics: dict[str, int] = {}
        for segment, unsealed in sorted(self._parts.get(partition, {}).items(), reverse=True):
            try:
                rows = unsealed.select(wanted) if unsealed else self._load(part_name(partition, segment), wanted)
            except FileNotFoundError:  # a live run has replaced every row in it
                continue
            keys, last = np.unique(_keys(rows, metrics)[::-1], return_index=True)
            places = np.searchsorted(seen, keys)
            new = seen.take(places, mode="clip") != keys if len(seen) else np.ones(len(keys), bool)
            seen = np.insert(seen, places[new], keys[new])
            standing = np.zeros(rows.num_rows, bool)
            standing[rows.num_rows - 1 - last[new]] = True
            yield segment, rows, standing

    def _load(self, name: str, columns: list[str] | None) -> pa.Table:
        try:
            with self._folder.open(name) as file:
                return pq.ParquetFile(file).read(columns, use_threads=False)
        except pa.ArrowInvalid as error:
            raise InputError(f"{self._folder.label}/{name}: is damaged ({error}); restore it from a copy") from error


def sample_keys(rows: pa.Table) -> NDArray[np.int64]:
    """A number for each row's sample, within one model and suite."""
    keys: NDArray[np.int64] = np.asarray(rows["repeat"], np.int64) << 32 | np.asarray(rows["position"], np.int64)
    return keys


def _keys(rows: pa.Table, metrics: dict[str, int]) -> NDArray[np.int64]:
    if "call_id" in rows.column_names:
        return np.asarray(rows["call_id"], np.int64)
    keys = sample_keys(rows)
    if "metric" in rows.column_names:
        names = rows["metric"].combine_chunks().dictionary_encode()
        numbers = np.array([metrics.setdefault(name, len(metrics)) for name in names.dictionary.to_pylist()], np.int64)
        keys |= numbers[names.indices.to_numpy()] << 48
    return keys
