"""Reads JSON from a server that may have put anything anywhere. A value of the wrong type counts as absent."""

import json
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec

Json: TypeAlias = dict[str, Any]

TOO_DEEP = object()
IMPOSSIBLE = -9999.0
"""The log-probability that stands for a probability of zero."""
_MAX_COUNT = 10**8
_MAX_USD = 10_000
_decode = msgspec.json.Decoder().decode


def parse_json(data: bytes) -> Any:
    """The value, TOO_DEEP, or None if this is not JSON."""
    try:
        return _decode(data)
    except (msgspec.DecodeError, ValueError, RecursionError):
        pass
    try:  # slower, but a paid answer survives bad UTF-8, half a surrogate pair, a raw newline or a NaN
        return json.loads(data.decode("utf-8-sig", "replace"), strict=False)
    except ValueError:
        return None
    except RecursionError:
        return TOO_DEEP


def as_object(value: Any) -> Json:
    return value if type(value) is dict else {}


def as_objects(value: Any) -> list[Json]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def as_text(value: Any) -> str:
    return value if type(value) is str else ""


def as_count(value: Any) -> int | None:
    if type(value) is int:
        return value if 0 <= value < _MAX_COUNT else None
    return as_count(int(value)) if type(value) is float and value.is_integer() else None


def as_money(value: Any, units_a_dollar: int = 1) -> Decimal | None:
    is_possible = type(value) in (int, float) and 0 <= value < _MAX_USD * units_a_dollar
    return Decimal(str(value)) / units_a_dollar if is_possible else None


def as_logprob(value: Any) -> float | None:
    return float(max(value, IMPOSSIBLE)) if type(value) in (int, float) and value < 1 else None


def as_arguments(value: Any) -> str:
    """Tool arguments, which some servers send as a string and others as an object."""
    if value is None or type(value) is str:
        return value or ""
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return ""
