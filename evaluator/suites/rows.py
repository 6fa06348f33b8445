"""Reads the rows of a data file, whatever its format, keeping each one's place for error messages."""

import csv
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from evaluator.errors import InputError, suggest

MAX_ROW_CHARACTERS = 16_000_000


@dataclass(slots=True)
class Row:
    place: str
    values: dict[str, Any]

    def error(self, message: str) -> InputError:
        return InputError(f"{self.place}: {message}")

    def optional_text(self, column: str) -> str | None:
        value = self.values[column] if column in self.values else self.values.get(self._spelt_as(column))
        if isinstance(value, dict | list | bool | bytes):
            raise self.error(f"'{column}' should be text or a number, not {type(value).__name__}")
        return None if value is None or not str(value).strip() else str(value)

    def text(self, column: str) -> str:
        if (value := self.optional_text(column)) is not None:
            return value
        if self._spelt_as(column) in self.values:
            raise self.error(f"'{column}' is empty; fill it in or remove the row")
        found = ", ".join(repr(name[:40]) for name in list(self.values)[:12])
        raise self.error(f"no column '{column}' (found {found}); rename or add it")

    def _spelt_as(self, column: str) -> str:
        return next((name for name in self.values if name.strip().casefold() == column.casefold()), column)


def read_rows(path: Path) -> Iterator[Row]:
    reader = _READERS.get(path.suffix.lower())
    try:
        path.stat()
        if reader is None:
            raise InputError(f"{path}: cannot tell the format from the name; {suggest(path.suffix, _READERS)}")
        yield from reader(path)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    except pa.ArrowException as error:
        raise InputError(f"{path}: is not a whole Parquet file ({error}); get it again") from error
    except OSError as error:
        raise InputError(f"{path}: cannot read the data file ({error.strerror or error}); check `path`") from error


def _decode(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}:{line}: not valid JSON at column {error.colno} ({error.msg}); mend it") from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}:{first_line}: holds a value too deep or too long to read; simplify it") from error


def _object_row(place: str, value: Any) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"{place}: each row should be a JSON object, not {type(value).__name__}")
    return Row(place, value)


def _jsonl_rows(path: Path) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_ROW_CHARACTERS:
                raise InputError(f"{path}:{number}: a row may hold {MAX_ROW_CHARACTERS:,} characters; shorten it")
            if line.strip():
                yield _object_row(f"{path}:{number}", _decode(line.rstrip(), path, number))


def _json_rows(path: Path) -> Iterator[Row]:
    rows = _decode(path.read_text(encoding="utf-8-sig"), path, 1)
    if not isinstance(rows, list):
        raise InputError(f"{path}: should hold a JSON list of rows; name it .jsonl if it has one row a line")
    for number, value in enumerate(rows, 1):
        yield _object_row(f"{path}, row {number}", value)


def _parquet_rows(path: Path) -> Iterator[Row]:
    with pq.ParquetFile(path) as file:
        rows = (values for batch in file.iter_batches(1024) for values in batch.to_pylist())
        for number, values in enumerate(rows, 1):
            yield Row(f"{path}, row {number}", values)


def _delimited_rows(path: Path) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    with path.open(encoding="utf-8-sig", newline="") as file:
        first = next((line for line in file if line.strip()), "")
        file.seek(0)
        # Spreadsheets write semicolons where the decimal mark is a comma.
        reader = csv.reader(file, delimiter=max(",;\t", key=first.count), strict=True)
        filled = (cells for cells in reader if any(cell.strip() for cell in cells))
        try:
            header = [name.strip() for name in next(filled, [])]
            if twice := [name for name in header if name and header.count(name) > 1]:
                raise InputError(f"{path}:{reader.line_num}: two columns are named '{twice[0]}'; rename one")
            for cells in filled:
                place = f"{path}:{reader.line_num}"
                if any(cell.strip() for cell in cells[len(header) :]):
                    raise InputError(f"{place}: has more cells than the header; quote text that holds the separator")
                yield Row(place, dict.fromkeys(header) | dict(zip(header, cells, strict=False)))
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: {error}; check the quotes") from error


_READERS: dict[str, Callable[[Path], Iterator[Row]]] = {
    ".jsonl": _jsonl_rows,
    ".ndjson": _jsonl_rows,
    ".json": _json_rows,
    ".parquet": _parquet_rows,
    ".csv": _delimited_rows,
    ".tsv": _delimited_rows,
}
