"""The tables. Their columns are a stored format: add to them, but never rename or retype one."""

from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evaluator.keys import holds_a_key, struck_from

Row: TypeAlias = dict[str, Any]

ZERO = Decimal(0)
MONEY = pa.decimal128(38, 18)
TOKEN_COLUMNS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")
token_counts = attrgetter(*TOKEN_COLUMNS)

_TEXT = pa.string()
_TEXTS = pa.list_(_TEXT)
_CELL = dict.fromkeys(("model", "suite", "prompt_name"), _TEXT)
_SAMPLE = _CELL | {"sample_id": _TEXT, "case_id": _TEXT, "position": pa.int32(), "repeat": pa.int32()}

COLUMNS: dict[str, dict[str, pa.DataType]] = {
    "samples": _SAMPLE
    | {
        "status": _TEXT,
        "input": _TEXT,
        "prompt": _TEXT,
        "actual_output": _TEXT,
        "expected_output": _TEXT,
        "retrieval_context": _TEXTS,
        "tools_called": _TEXTS,
        "expected_tools": _TEXTS,
        "steps": _TEXT,
        "tags": _TEXTS,
        "metadata": _TEXT,
        "reasoning": _TEXT,
        "tool_calls": _TEXT,
        "logprobs": _TEXT,
        "finish_reason": _TEXT,
        "error": _TEXT,
        "url": _TEXT,
        "served_model": _TEXT,
        "input_tokens": pa.int64(),
        "output_tokens": pa.int64(),
        "cost_usd": MONEY,
        "cached": pa.bool_(),
        "saved_usd": MONEY,
        "transcript": _TEXT,
        "fault": _TEXT,
        **dict.fromkeys(("expected_calls", "tools", "tool_results", "follow_ups", "state"), _TEXT),
        "likelihoods": _TEXT,
        "accepted_outputs": _TEXTS,
        "reused_from": _TEXT,
        "input_is_chat": pa.bool_(),
        "images": _TEXT,
        "documents": _TEXT,
    },
    "scores": _SAMPLE
    | {
        "metric": _TEXT,
        "config": _TEXT,
        "status": _TEXT,
        "score": pa.float64(),
        "passed": pa.bool_(),
        "reason": _TEXT,
        "answer": _TEXT,
        "vote": _TEXT,
        "details": _TEXT,
        "weight": pa.float64(),
        "parts": pa.list_(pa.struct({"name": _TEXT, "passed": pa.bool_()})),
        "codes": _TEXTS,
        "cost_usd": MONEY,
        "saved_usd": MONEY,
        "cached_calls": pa.int32(),
        "length": pa.int64(),
        "fault": _TEXT,
        "rival": _TEXT,
    },
    "calls": _CELL
    | {
        "call_id": pa.int64(),
        "sitting": pa.int32(),
        "sample_id": _TEXT,
        "role": _TEXT,
        "attempt": pa.int32(),
        "worker": _TEXT,
        "url": _TEXT,
        "served_model": _TEXT,
        "outcome": _TEXT,
        "http_status": pa.int32(),
        "error": _TEXT,
        "started_at": pa.timestamp("us", "UTC"),
        "latency_s": pa.float64(),
        **dict.fromkeys(TOKEN_COLUMNS, pa.int64()),
        "cost_usd": MONEY,
        "unconfirmed_usd": MONEY,
        "caveats": _TEXTS,
        "prompt_s": pa.float64(),
        "generation_s": pa.float64(),
        "batch": _TEXT,
        "batch_saved_usd": MONEY,
        "prompt_cache_saved_usd": MONEY,
    },
    "replies": _SAMPLE
    | {"call_id": pa.int64(), "request": _TEXT, "reply": _TEXT, "url": _TEXT, "cost_usd": MONEY, "rival": _TEXT},
}

KEY_COLUMNS = {
    "samples": ["position", "repeat"],
    "scores": ["position", "repeat", "metric"],
    "calls": ["call_id"],
    "replies": ["call_id"],
}
"""Of a cell's rows that agree in these, the latest stands."""

RECORD = pa.schema({table: pa.list_(pa.struct(columns)) for table, columns in COLUMNS.items()})
"""A journal record holds rows of every table, so an answer and its bill are kept or torn off together."""


def pack(**rows: list[Row]) -> bytes:
    """One Arrow IPC message, ready to be appended to a journal segment as it is. Each keyword names a table."""
    arrays = [
        pa.array([found], field.type) if (found := rows.get(field.name)) else _no_rows(field.name) for field in RECORD
    ]
    record: bytes = pa.RecordBatch.from_arrays(arrays, schema=RECORD).serialize().to_pybytes()
    return record


@cache
def _no_rows(table: str) -> pa.Array:
    return pa.array([[]], RECORD.field(table).type)


def table_in(record: bytes, table: str) -> pa.Table | None:
    rows = pa.ipc.read_record_batch(pa.py_buffer(record), RECORD)[table].flatten()
    return pa.Table.from_struct_array(rows) if len(rows) else None


def unpack(record: bytes, table: str) -> list[Row]:
    rows: list[Row] = pa.ipc.read_record_batch(pa.py_buffer(record), RECORD)[table][0].as_py()
    return rows


def empty_table(table: str, columns: Iterable[str]) -> pa.Table:
    return pa.schema({name: COLUMNS[table][name] for name in columns}).empty_table()


def sample_keys(rows: pa.Table) -> NDArray[np.int64]:
    """A number for each row's sample, within one model and suite."""
    keys: NDArray[np.int64] = np.asarray(rows["repeat"], np.int64) << 32 | np.asarray(rows["position"], np.int64)
    return keys


def struck_from_record(record: bytes) -> bytes:
    """Without any key that a tool, a metric or a model has quoted."""
    return pack(**{table: struck_from(unpack(record, table)) for table in COLUMNS}) if holds_a_key(record) else record
