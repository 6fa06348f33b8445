"""Tells a request that a rate limit will never admit from one that merely meets the limit.

Azure answers a prompt that is larger than its whole quota with a plain 429, for ever, and each 429 pauses everyone.
"""

from collections import deque
from typing import NamedTuple

from evaluator.records.call import Failure, Fault, Reply

_FEWEST_STRIKES = 3
_BY_CHANCE = 1e-5
_OUTLASTS_A_QUOTA_S = 75
_REMEMBERED = 1000


class Throttled(NamedTuple):
    """One request's 429s so far."""

    times: int
    strikes: int
    """Those that came after another call had been served since the one before."""
    last_started: float
    first_started: float


class Admissions:
    """The calls of one model that a worker has seen served, and how often each had been throttled first."""

    def __init__(self) -> None:
        self._newest_start = self._newest_first_refusal = 0.0
        self._times_throttled: deque[int] = deque(maxlen=_REMEMBERED)

    def weigh(self, outcome: Reply | Failure, started: float, before: Throttled | None) -> Throttled | None:
        """A 429 that cannot be bad luck becomes the request's own fault, which uses up its attempts."""
        if isinstance(outcome, Reply):
            if started > self._newest_start:
                self._newest_start = started
            self._times_throttled.append(before.times if before else 0)
            return before
        if outcome.fault is not Fault.THROTTLED:
            return before
        if before is None:
            self._newest_first_refusal = started
            return Throttled(1, 0, started, started)
        strikes = before.strikes + (self._newest_start > before.last_started)
        # Near the end of a run, no others may be left to show it again and again.
        alone = strikes and self._newest_first_refusal <= before.first_started < started - _OUTLASTS_A_QUOTA_S
        if alone or (strikes >= _FEWEST_STRIKES and self._throttled_share() ** strikes < _BY_CHANCE):
            outcome.fault = Fault.TRANSIENT
            outcome.message += "; other requests are served, so this one may be larger than the whole quota"
        return Throttled(before.times + 1, strikes, started, before.first_started)

    def _throttled_share(self) -> float:
        throttled = sum(self._times_throttled)
        return (throttled + 1) / (throttled + len(self._times_throttled) + 2)
