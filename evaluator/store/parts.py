"""The Parquet parts of the tables: their names, and how one is written, checked and read.

A part's footer holds the checksum of the whole file, which is quick to check. Only a part that fails it is decoded, to
see which of its row groups can still be read.
"""

import json
import re
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from evaluator.records.tables import COLUMNS, KEY_COLUMNS
from evaluator.store.folder import Folder

UNREADABLE = (pa.ArrowException, OSError, ValueError)
"""What pyarrow raises for bytes that are not what was written."""
LONG_PROMPT_BYTES = 512
"""From this size on, the models' copies of one prompt are kept together, and stored once."""
LARGE_COLUMNS = frozenset(
    (
        *("input", "prompt", "actual_output", "expected_output", "reasoning", "metadata", "transcript", "steps"),
        *("logprobs", "likelihoods", "tool_calls", "tools", "tool_results", "state", "reason", "details", "reply"),
    )
)
"""Those whose values have no usual size."""

_NAME = re.compile(r"(\w+)/part-(\d+)\.parquet")
_FROM_THE_CASE = {"input", "prompt", "expected_output", "metadata", "tools", "tool_results"}
_ROW_GROUP = 2048
"""What one bad page loses."""
_ANY_DICTIONARY_BYTES = 2**30
_LABEL, _BLANK = b"crc32=", b"00000000"


class Salvage(NamedTuple):
    rows: pa.Table | None
    out_of: int | None
    """How many rows the footer tells of."""


class Part:
    """Some of one table's rows: a sound file, or else rows in memory, from the journal or from a damaged file."""

    def __init__(self, folder: Folder, name: str, source: pa.Table | pq.FileMetaData) -> None:
        self.name, self._folder, self._source = name, folder, source

    def __len__(self) -> int:
        return int(self._source.num_rows)

    @cached_property
    def row_bytes(self) -> dict[str, float]:
        """By suite, the mean size of a row's large columns."""
        if isinstance(self._source, pa.Table):
            return _row_bytes(self._source)
        return dict(json.loads(self._source.metadata[b"row_bytes"]))

    @property
    def holds_moved_rows(self) -> bool:
        """They are older than its number says."""
        return not isinstance(self._source, pa.Table) and self._source.metadata[b"moved"] == b"True"

    def read(self, columns: Sequence[str], offsets: NDArray[np.int32] | None = None) -> pa.Table:
        """Without `offsets`, every row."""
        if isinstance(self._source, pa.Table):
            rows = self._source.select(columns)
            return rows if offsets is None else rows.take(offsets)
        with self._folder.open(self.name) as file:
            part = pq.ParquetFile(file, metadata=self._source, page_checksum_verification=True)
            if offsets is None:
                return part.read(columns, use_threads=False)
            groups, ranks = np.unique(offsets // _ROW_GROUP, return_inverse=True)
            rows = part.read_row_groups(groups.tolist(), columns, use_threads=len(groups) > 1)
        offsets = ranks * _ROW_GROUP + offsets % _ROW_GROUP
        return rows if np.array_equal(offsets, np.arange(len(rows))) else rows.take(offsets)


def part_name(table: str, number: int) -> str:
    return f"{table}/part-{number:06}.parquet"


def parse_part_name(name: str) -> tuple[str, int] | None:
    found = _NAME.fullmatch(name)
    return (found[1], int(found[2])) if found else None


def write_part(folder: Folder, table: str, number: int, rows: pa.Table, *, moved: bool = False) -> None:
    options: dict[str, Any] = {"compression": "zstd", "compression_level": 1}
    if table == "samples" and rows["prompt"].nbytes > LONG_PROMPT_BYTES * len(rows):
        order = ["suite", "prompt_name", "position"]
        options |= {"dictionary_pagesize_limit": _ANY_DICTIONARY_BYTES, "compression_level": {"input": 3, "prompt": 3}}
    else:
        order = ["model", "suite"]
    places = pc.sort_indices(rows.select(order), [(column, "ascending") for column in order])  # it is stable
    shared = [name for name in rows.column_names if name not in LARGE_COLUMNS - _FROM_THE_CASE]
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        rows.schema,
        use_dictionary=shared,
        write_statistics=[name for name in shared if name not in LARGE_COLUMNS],
        write_page_checksum=True,
        store_schema=False,
        **options,
    ) as writer:
        for start in range(0, len(rows), _ROW_GROUP):
            writer.write_table(rows.take(places[start : start + _ROW_GROUP]))
        notes = {"row_bytes": json.dumps(_row_bytes(rows)), "moved": str(moved)}
        writer.add_key_value_metadata(notes | {"evaluator": _LABEL + _BLANK})
    content = bytearray(sink.getvalue())
    at = content.rindex(_LABEL + _BLANK) + len(_LABEL)
    content[at : at + len(_BLANK)] = _checksum(content, at)
    folder.put(part_name(table, number), bytes(content))


def _row_bytes(rows: pa.Table) -> dict[str, float]:
    sizes = np.zeros(len(rows))
    for name in LARGE_COLUMNS.intersection(rows.column_names):
        sizes += np.asarray(pc.binary_length(rows[name]).fill_null(0))
    means = pa.table({"suite": rows["suite"], "size": sizes}).group_by("suite").aggregate([("size", "mean")])
    return dict(zip(means["suite"].to_pylist(), means["size_mean"].to_pylist(), strict=True))


def is_sound(content: bytes) -> bool:
    at = content.rfind(_LABEL) + len(_LABEL)
    return content[at : at + len(_BLANK)] == _checksum(content, at)


def _checksum(content: bytes | bytearray, at: int) -> bytes:
    """Of all but the digits that hold it."""
    view = memoryview(content)
    return b"%08x" % zlib.crc32(view[at + len(_BLANK) :], zlib.crc32(view[:at]))


def salvage(table: str, content: bytes, columns: Sequence[str]) -> Salvage:
    """The row groups that can be read, if the part has at least these columns."""
    try:
        part = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        schema, known = part.schema_arrow, COLUMNS[table]
        if set(columns) - set(schema.names) or any(known.get(each.name) != each.type for each in schema):
            return Salvage(None, None)
        groups = [rows for group in range(part.num_row_groups) if (rows := _read_group(part, table, group))]
    except UNREADABLE:
        return Salvage(None, None)
    rows = pa.concat_tables(groups).cast(pa.schema({name: known[name] for name in schema.names})) if groups else None
    return Salvage(rows, part.metadata.num_rows)


def _read_group(part: pq.ParquetFile, table: str, group: int) -> pa.Table | None:
    try:
        rows = part.read_row_group(group, use_threads=False)
        rows.validate(full=True)
    except UNREADABLE:
        return None
    keyed = not any(rows[key].null_count for key in KEY_COLUMNS[table])
    return rows if keyed and rows.num_rows == part.metadata.row_group(group).num_rows else None
