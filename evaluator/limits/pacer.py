"""Spreads one per-minute quota evenly over time."""

import math
from collections import deque
from dataclasses import dataclass

HEADROOM = 0.985
"""The share of a quota that is aimed for. The rest absorbs jitter between our clock and the server's."""
_CATCH_UP_S = 0.05


@dataclass(slots=True)
class Charge:
    at: float
    amount: float


class _Window:
    """The charges of the last `span` seconds."""

    def __init__(self, span: float) -> None:
        self.span = span
        self.total = 0.0
        self._charges: deque[Charge] = deque()
        self._left_until = -math.inf

    def add(self, charge: Charge) -> None:
        self._charges.append(charge)
        self.total += charge.amount

    def correct(self, difference: float, scheduled_at: float) -> None:
        if scheduled_at > self._left_until:
            self.total += difference

    def when_at_most(self, level: float, at: float) -> float:
        charges = self._charges
        while charges and (self.total > level or charges[0].at + self.span <= at):
            oldest = charges.popleft()
            self.total -= oldest.amount
            self._left_until = max(self._left_until, oldest.at)
            at = max(at, oldest.at + self.span)
        if not charges:
            self.total = 0
        return at


class Pacer:
    """Even spacing, checked against what actually went out in the last second and the last minute.

    Spacing alone is not enough: a request that leaves late, or turns out dearer than estimated, crowds the next ones.
    """

    def __init__(self, per_minute: float) -> None:
        self.per_minute = per_minute
        self.whole_fit_share = 0.05
        """A charge up to this share of a second's quota must fit whole in its second. A larger one may overhang,
        since it would otherwise leave much of each second unused."""
        self._next_slot = -math.inf
        self._not_before = -math.inf
        self._second = _Window(1 / HEADROOM)
        self._minute = _Window(60.1)

    def earliest(self, amount: float, now: float) -> float:
        per_second = self.per_minute / 60
        must_fit = amount if amount <= per_second * self.whole_fit_share else 1e-6
        at = max(now, self._next_slot, self._not_before)
        room_at = self._minute.when_at_most(self.per_minute - amount, at)
        room_at = self._second.when_at_most(per_second - must_fit, room_at)
        if room_at > at:
            self._not_before = room_at
        return room_at

    def charge(self, amount: float, at: float) -> Charge:
        slot = at if self._next_slot == -math.inf else max(self._next_slot, at - _CATCH_UP_S)
        self._next_slot = slot + self._seconds_for(amount)
        charge = Charge(at, amount)
        self._second.add(charge)
        self._minute.add(charge)
        return charge

    def correct(self, charge: Charge, amount: float) -> None:
        difference = amount - charge.amount
        self._next_slot += self._seconds_for(difference)
        self._second.correct(difference, charge.at)
        self._minute.correct(difference, charge.at)
        charge.amount = amount

    def _seconds_for(self, amount: float) -> float:
        return amount * 60 / (self.per_minute * HEADROOM)
