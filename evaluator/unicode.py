"""Half of a surrogate pair is not text, though JSON and Python can spell one, and neither Arrow nor msgpack holds it.

There are two rules. Input is refused, since its owner can fix it. What a model, a tool or a metric gives is repaired,
since it may have been paid for.
"""

from typing import Any

import msgspec


class BrokenTextError(ValueError):
    def __init__(self) -> None:
        super().__init__("holds half of a surrogate pair, which is not text; fix it")


def packed_input(value: Any) -> bytes:
    """As msgpack. Raises BrokenTextError."""
    try:
        return msgspec.msgpack.encode(value)
    except UnicodeEncodeError:
        raise BrokenTextError from None


def checked(text: str) -> str:
    """JSON writers escape an emoji as two halves, which YAML leaves apart. Raises BrokenTextError for a lone one."""
    try:
        return text if text.isascii() else _joined(text, "strict")
    except UnicodeError:
        raise BrokenTextError from None


def repaired(text: str) -> str:
    return text if text.isascii() else _joined(text, "replace")


def _joined(text: str, errors: str) -> str:
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", errors)
