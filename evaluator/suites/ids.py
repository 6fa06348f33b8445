"""Gives each case an id that follows what it asks, so that two runs can be matched case by case."""

import hashlib
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from evaluator.errors import InputError
from evaluator.records.case import Case
from evaluator.suites.columns import Columns

_canonical = msgspec.json.Encoder(order="sorted").encode


def identified(placed: Iterable[tuple[str, Case]], columns: Columns) -> Iterator[Case]:
    """`placed` pairs each case with its place in the source."""
    taken: set[str] = set()
    copies: dict[str, int] = {}
    for place, case, stem in _stems(placed, columns):
        if case.id is None:
            case.id = stem
            while case.id in taken:
                copies[stem] = copies.get(stem, 1) + 1
                case.id = f"{stem}-{copies[stem]}"
        elif case.id in taken:
            raise InputError(f"{place}: repeats the id {case.id[:80]!r}; make ids unique, or remove them")
        taken.add(case.id)
        yield case


def _stems(placed: Iterable[tuple[str, Case]], columns: Columns) -> Iterator[tuple[str, Case, str]]:
    """The prompt's columns count only among cases that nothing else tells apart, so a new prompt keeps the ids."""
    if not columns.extras:
        yield from ((place, case, _stem(case)) for place, case in placed)
        return
    first_shown: dict[str, str] = {}
    shared: set[str] = set()
    count = 0
    with tempfile.TemporaryFile() as held:
        for place, case in placed:
            stem, shown = _stem(case), _digest([columns.text(case, name) for name in columns.extras])
            if first_shown.setdefault(stem, shown) != shown:
                shared.add(stem)
            pickle.dump((place, case, stem, shown), held)
            count += 1
        held.seek(0)
        for _ in range(count):
            place, case, stem, shown = pickle.load(held)
            yield place, case, _digest([stem, shown]) if stem in shared else stem


def _stem(case: Case) -> str:
    # A CSV cannot tell an empty value from a missing one, and the id must not depend on the format.
    beside = (case.expected_output, case.retrieval_context, case.expected_tools)
    return case.id or _digest([case.input, *(value or None for value in beside)])


def _digest(value: Any) -> str:
    return hashlib.sha256(_canonical(value)).hexdigest()[:16]
