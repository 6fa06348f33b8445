"""What a 429 sets off: a pause for everyone, and then a slower pace."""

import math
import random
from collections import deque
from typing import Literal

import msgspec

from evaluator.engine.schedule.limits.rate_search import RateSearch

_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S, _PAUSE_IN_AN_OUTAGE_S = 5.0, 15.0
_ROUNDS_TO_GROW_WARY = 3
LONGEST_QUOTA_WINDOW_S = 65
"""Refusals that last longer say nothing about a rate."""
_REFUSALS_TO_DOUBT_A_LIMIT = 5
_LONGER_THAN_A_SECOND_S = 1.3


class Send(msgspec.Struct):
    at: float
    fate: Literal["open", "taken", "refused", "void"] = "open"


class Throttle:
    def __init__(self) -> None:
        self.known_shut_s = 0.0
        """How long the quota has been seen to stay shut, or says that it will."""
        self.rate_is_known = False
        """Limits are declared or announced, so a lone 429 is no reason to search for them."""
        self._search = RateSearch()
        self._paused_until: float | None = None
        self._opened_at = self._refused_at = self._next_send = -math.inf
        self._shut_since: float | None = None
        self._shut_rounds = self._quick_refusals = 0
        self._refusal_latency = 0.0
        self._probe: Send | None = None
        self._sends: deque[Send] = deque(maxlen=50_000)
        """Since the last pause."""
        self._earlier: list[float] = []
        """When the calls of the second before that pause ended were sent."""
        self._last_opening: tuple[float, int] | None = None
        """When calls last began to be taken, and how many were."""

    def paces(self) -> bool:
        """Whether calls have to start at set times."""
        known = self.rate_is_known or self._search.ceiling is not None
        return known or self._paused_until is not None or self._shut_since is not None

    def shut_for(self, now: float) -> float:
        if self._shut_since is not None:
            return now - self._shut_since
        return 0 if self._paused_until is None or now > self._paused_until else now - self._refused_at

    def earliest(self, now: float) -> float:
        if self._paused_until is not None:
            if now < self._paused_until:
                return math.inf
            self._reopen(now)
        if self._probe and self._probe.fate == "open" and now < self._probe.at + self._verdict_s():
            return math.inf
        return max(now, self._next_send)

    def sent(self, at: float) -> Send:
        send = Send(at)
        rounds = _ROUNDS_TO_GROW_WARY if self.rate_is_known else int(self._search.ceiling is not None)
        if self._shut_rounds > rounds and not self._sends:
            self._probe = send
        self._sends.append(send)
        if self._search.ceiling is not None:
            self._next_send = max(self._next_send, at - 0.02) + 1 / self._search.rate(at - self._opened_at)
        return send

    def withdrawn(self, send: Send) -> None:
        send.fate = "void"

    def accepted(self, send: Send) -> None:
        send.fate = "taken"
        if send.at >= self._opened_at and self._paused_until is None:
            self._shut_since, self._shut_rounds, self.known_shut_s = None, 0, 0

    def refused(self, send: Send, retry_after_s: float | None, now: float) -> bool:
        """Return whether this begins a pause."""
        send.fate = "refused"
        self._refusal_latency = now - send.at
        self.known_shut_s = max(self.known_shut_s, retry_after_s or 0)
        if send.at < self._opened_at and not retry_after_s:
            return False
        begins = self._paused_until is None
        longest = _PAUSE_IN_AN_OUTAGE_S if self.shut_for(now) > LONGEST_QUOTA_WINDOW_S else _LONGEST_PAUSE_S
        pause_s = min(_FIRST_PAUSE_S * 1.6 ** min(self._shut_rounds, 20), longest) * random.uniform(0.9, 1.1)
        if retry_after_s:
            pause_s = max(retry_after_s, pause_s) if self._shut_rounds > _ROUNDS_TO_GROW_WARY else retry_after_s
        if begins:
            self._refused_at = send.at
        if begins or retry_after_s:
            self._paused_until = max(self._paused_until or now, now + pause_s)
        return begins

    def _verdict_s(self) -> float:
        """A call that has not been refused after this long was taken."""
        return (1 if self.known_shut_s > LONGEST_QUOTA_WINDOW_S else 0.05) + 2 * self._refusal_latency

    def _reopen(self, now: float) -> None:
        settled_by = now - self._verdict_s()
        taken = [s.at for s in self._sends if s.fate == "taken" or (s.fate == "open" and s.at < settled_by)]
        refused = [send.at for send in self._sends if send.fate == "refused"]
        if taken:
            self._shut_since, self._shut_rounds, self.known_shut_s = None, 0, 0
            self._learn(taken, len(refused))
        else:
            self._search.still_refusing()
        if self._shut_since is None:
            self._shut_since = self._refused_at
        if self._last_opening and self._refused_at - self._shut_since > _LONGER_THAN_A_SECOND_S:
            began, count = self._last_opening  # it counts over a longer span, which this whole cycle measures
            self._search.lower_to(count / (self._refused_at - began))
        self._search.was_shut_for(now - self._shut_since)
        if self._shut_rounds:
            self.known_shut_s = now - self._shut_since
        if now - self._shut_since > LONGEST_QUOTA_WINDOW_S:
            self._search, self._last_opening = RateSearch(), None
        self._shut_rounds += 1
        self._earlier = [at for at in (*self._earlier, *taken, *refused) if at > now - 1]
        self._sends.clear()
        self._paused_until, self._opened_at, self._next_send = None, now, now

    def _learn(self, taken: list[float], refused: int) -> None:
        open_s = self._refused_at - self._opened_at
        self._quick_refusals = self._quick_refusals + 1 if open_s < 1 else 0
        if self.rate_is_known and self._search.ceiling is None and self._quick_refusals < _REFUSALS_TO_DOUBT_A_LIMIT:
            return
        last_second = sum(at > self._refused_at - 1 for at in (*self._earlier, *taken))
        self._search.learn(open_s, len(taken), refused, max(last_second, 1))
        self._last_opening = taken[0], len(taken)
