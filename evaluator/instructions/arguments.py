"""The kinds of argument that rules take. Each carries its reader, whose ValueError says what would be valid."""

import math
import sys
from enum import Enum
from typing import Annotated


class Comparison(Enum):
    LESS_THAN = "less than"
    AT_LEAST = "at least"

    def holds(self, limit_is_reached: bool) -> bool:
        return limit_is_reached == (self is Comparison.AT_LEAST)


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ValueError("a number, 0 or more")
    return value


def _whole(value: object, least: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value < sys.maxsize:
        raise ValueError(f"a whole number, {least} or more")
    return value


def _phrase(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("text that is not blank")
    return value


def _character(value: object) -> str:
    if not isinstance(value, str) or len(value.strip()) != 1:
        raise ValueError("one character")
    return value.strip()


def _words(value: object) -> list[str]:
    # The reference reads a bare string as a list of its characters, and some public data relies on that.
    if not isinstance(value, list | tuple | str) or not value or not all(isinstance(w, str) and w for w in value):
        raise ValueError("a list of one or more words")
    return list(value)


def _comparison(value: object) -> Comparison:
    try:
        return Comparison(value)
    except ValueError:
        raise ValueError("'less than' or 'at least'") from None


Number = Annotated[float, _number]
Count = Annotated[int, lambda value: _whole(value, 0)]
Position = Annotated[int, lambda value: _whole(value, 1)]
Phrase = Annotated[str, _phrase]
Trimmed = Annotated[str, lambda value: _phrase(value).strip()]
Character = Annotated[str, _character]
Words = Annotated[list[str], _words]
Relation = Annotated[Comparison, _comparison]
