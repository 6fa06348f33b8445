"""Sums over Arrow columns."""

from collections import Counter
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def counts(column: pa.ChunkedArray) -> Counter[str]:
    return Counter({entry["values"]: entry["counts"] for entry in pc.value_counts(column.drop_null()).to_pylist()})


def total(column: pa.ChunkedArray) -> Any:
    return pc.sum(column).as_py() or 0


def add_money(amount: Decimal | None, more: Decimal | None) -> Decimal | None:
    """Unknown if either is."""
    return None if amount is None or more is None else plain(amount + more)


def plain(amount: Decimal) -> Decimal:
    """Without trailing zeros or an exponent."""
    return Decimal(format(amount.normalize(), "f"))
