from typing import Any, Literal

import msgspec


class Score(msgspec.Struct, kw_only=True):
    """One metric's verdict on one sample."""

    status: Literal["scored", "unparsed", "skipped", "error"] = "scored"
    """`unparsed` is a reply with no readable answer, and scores 0. The last two have no score at all."""
    score: float | None = None
    passed: bool | None = None
    reason: str = ""
    answer: str | None = None
    """What was read out of the reply, in a form that is equal for equal answers."""
    details: dict[str, Any] | None = None
