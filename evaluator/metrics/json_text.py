"""Finds JSON in what a model wrote, and parses it by the standard, which Python's own parser does not."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NoReturn

from evaluator.metrics.text import quoted

_OPENING = re.compile(r"[\[{]")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|[\[\]{}]')
_LONGEST_INTEGER = 4000


def parse_json(text: str) -> Any:
    """Raises ValueError with the fault."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        fault = error.msg.removesuffix(" at")
        raise ValueError(f"{fault[0].lower()}{fault[1:]} at line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def bracketed(text: str) -> Iterator[tuple[int, int]]:
    """Where each outermost pair of brackets starts and ends, so that a part of broken JSON never passes for a whole."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth, end = 0, len(text)
        for token in _STRING_OR_BRACKET.finditer(text, opening.start()):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if not depth:
                end = token.end()
                break
        yield opening.start(), end


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise ValueError(f"the key {quoted(key)} is repeated")
    return found


def _constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _integer(digits: str) -> float:
    return int(digits) if len(digits) <= _LONGEST_INTEGER else float(digits)  # int() refuses very long ones


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_constant, parse_int=_integer)
