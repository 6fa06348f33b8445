"""What 429s teach: a pause for everyone, and the request rate that the server will take."""

import math
import random
from collections import deque
from dataclasses import dataclass

_FIRST_PAUSE_S = 0.2
_LONGEST_PAUSE_S = 5.0
_CRUISE = 0.95
_CRUISE_S = 20.0
_NOISE_HOLIDAY_S = 60.0


@dataclass(slots=True)
class Send:
    at: float
    refused: bool | None = None
    """None until the call ends."""


class Throttle:
    """After a 429 it cruises just under the rate that was accepted, and later probes above it, ever faster.

    A 429 while cruising means that the rate was overestimated, and cuts it. If three cuts in a row do not help, the
    refusals do not depend on our rate, and for a while only the pauses apply.
    """

    def __init__(self, patience_s: float) -> None:
        self.gave_up = False
        """The quota has stayed shut, or says it will, for longer than `patience_s`."""
        self.rate_is_known = False
        """Limits are declared or announced, so a lone 429 is no reason to search for them."""
        self._patience_s = patience_s
        self._paused_until: float | None = None
        self._opened_at = self._refused_at = self._next_send = self._noisy_until = -math.inf
        self._shut_since: float | None = None
        self._shut_rounds = 0
        self._refusal_latency = 0.0
        self._probe: Send | None = None
        self._sends: deque[Send] = deque(maxlen=50_000)
        self._ceiling: float | None = None
        self._cruise_s = _CRUISE_S
        self._cuts = 0
        self._measured_from = 0.0

    @property
    def pacing(self) -> bool:
        return self._ceiling is not None or self._paused_until is not None or self._shut_since is not None

    def earliest(self, now: float) -> float:
        if self._paused_until is not None:
            if now < self._paused_until:
                return math.inf
            self._reopen(now)
        if self._probe and self._probe.refused is None and now < self._probe.at + self._verdict_s():
            return math.inf
        return max(now, self._next_send)

    def sent(self, at: float) -> Send:
        send = Send(at)
        if self._shut_rounds and not self._sends and not self.rate_is_known:
            self._probe = send
        self._sends.append(send)
        if self._ceiling is not None:
            self._next_send = max(self._next_send, at - 0.02) + 1 / self._rate(self._ceiling, at)
        return send

    def withdrawn(self, send: Send) -> None:
        send.refused = True

    def accepted(self, send: Send) -> None:
        send.refused = False
        if send.at >= self._opened_at and self._paused_until is None:
            self._shut_since, self._shut_rounds = None, 0

    def refused(self, send: Send, retry_after_s: float | None, now: float) -> bool:
        """Return whether this begins a pause."""
        send.refused = True
        self._refusal_latency = now - send.at
        if retry_after_s and retry_after_s > self._patience_s:
            self.gave_up = True
        if send.at < self._opened_at and not retry_after_s:
            return False
        begins = self._paused_until is None
        backoff = min(_FIRST_PAUSE_S * 1.5 ** min(self._shut_rounds, 20), _LONGEST_PAUSE_S) * random.uniform(0.9, 1.1)
        if begins:
            self._refused_at = send.at
        if begins or retry_after_s:
            self._paused_until = max(self._paused_until or now, now + (retry_after_s or backoff))
        return begins

    def _verdict_s(self) -> float:
        """A call that has not been refused after this long was taken."""
        return max(1.0, 2 * self._refusal_latency)

    def _rate(self, ceiling: float, at: float) -> float:
        return ceiling * (_CRUISE + (1 - _CRUISE) * ((at - self._opened_at) / self._cruise_s) ** 3)

    def _reopen(self, now: float) -> None:
        settled_by = now - self._verdict_s()
        if any(send.refused is False or (send.refused is None and send.at < settled_by) for send in self._sends):
            self._shut_since, self._shut_rounds = None, 0
            self._learn([send.at for send in self._sends if not send.refused], now)
        elif self._shut_since is not None:
            self._cruise_s = max(self._cruise_s, 10 * (now - self._shut_since))
        if self._shut_since is None:
            self._shut_since = self._refused_at
        if self._shut_rounds and now - self._shut_since > self._patience_s:
            self.gave_up = True
        self._shut_rounds += 1
        self._sends.clear()
        self._paused_until, self._opened_at, self._next_send = None, now, now

    def _learn(self, accepted: list[float], now: float) -> None:
        open_s = self._refused_at - self._opened_at
        cruising = open_s < self._cruise_s
        measured = len(accepted) / max(self._refused_at - self._measured_from, 0.05)
        self._measured_from = self._refused_at
        if now < self._noisy_until or (self.rate_is_known and not cruising):
            self._ceiling, self._cuts = None, 0
        elif self._ceiling is None:
            self._ceiling = _busiest_second(accepted)
        elif not cruising:
            last_third = [at for at in accepted if at > self._refused_at - open_s / 3]
            self._ceiling, self._cuts = max(len(last_third) / (open_s / 3), measured), 0
        else:
            self._cuts += 1
            if self._cuts > 3:
                self._ceiling, self._cuts, self._noisy_until = None, 0, now + _NOISE_HOLIDAY_S
            elif self._cuts == 1:
                self._ceiling = min(self._ceiling, max(self._ceiling / 2, measured))
            else:
                self._ceiling = min(self._ceiling * 0.9, measured)


def _busiest_second(times: list[float]) -> int:
    times.sort()
    first = most = 0
    for last, at in enumerate(times):
        while at - times[first] >= 1:
            first += 1
        most = max(most, last - first + 1)
    return most
