"""Tells a vendor's refusal of one prompt from its ban on the account, where both come in the same words.

Such a refusal is held back until a later call is answered. If none is, it never becomes a score.
"""

from collections.abc import Iterator

from evaluator.records.call import Failure, Fault

_SERIES_OF_A_BAN, _SERIES_IF_IT_NEVER_ANSWERED = 16, 4
_TRIALS = 8
_LONGEST_LULL_S = 65
"""Longer than any limit for a minute holds the next call back."""

BAN = Failure(Fault.BAD_MODEL, "its policy check refuses every prompt", banned=True)


def suggests_a_ban(refusals_in_a_row: int, *, after_an_answer: bool) -> bool:
    return refusals_in_a_row >= (_SERIES_OF_A_BAN if after_an_answer else _SERIES_IF_IT_NEVER_ANSWERED)


class RefusalWatch:
    """For one model."""

    def __init__(self) -> None:
        self._held: list[tuple[int, str, int]] = []
        """The permit of each, with the worker and the ask that wait for the verdict."""
        self.series: list[int] = []
        self._newest_answer = self._trials = 0
        self._busy_at = 0.0

    @property
    def waiting(self) -> int:
        return len(self._held)

    @property
    def pending(self) -> bool:
        return bool(self._held or self.series)

    @property
    def wants_a_trial(self) -> bool:
        return suggests_a_ban(len(self.series), after_an_answer=self._newest_answer > 0)

    @property
    def holds(self) -> bool:
        return self._trials >= _TRIALS

    def issued(self) -> None:
        self._trials += self.wants_a_trial

    def answered(self, permit: int) -> None:
        if permit > self._newest_answer:
            self._newest_answer = permit
        if self.series:
            self.series = [each for each in self.series if each > permit]
            self._trials *= self.wants_a_trial

    def refused(self, permit: int, now: float) -> None:
        self._busy_at = now
        if permit > self._newest_answer:
            self.series.append(permit)

    def hold(self, permit: int, worker: str, ask: int) -> None:
        self._held.append((permit, worker, ask))

    def shows_a_ban(self, now: float, *, calls_are_open: bool, has_work: bool) -> bool:
        """Refusals come back sooner than answers, so no call may be open."""
        if calls_are_open:
            self._busy_at = now
            return False
        return self.wants_a_trial and (self.holds or self._has_seen_all(now, has_work=has_work))

    def verdicts(
        self, now: float, *, calls_are_open: bool, has_work: bool
    ) -> Iterator[tuple[str, int, Failure | None]]:
        """The worker and the ask of each that is decided, with None where the refusal stands."""
        held, self._held = self._held, []
        for permit, worker, ask in held:
            if permit < self._newest_answer:
                yield worker, ask, None
            elif calls_are_open or not self._has_seen_all(now, has_work=has_work):
                self._held.append((permit, worker, ask))
            else:
                yield worker, ask, BAN if self.wants_a_trial else None

    def _has_seen_all(self, now: float, *, has_work: bool) -> bool:
        return not has_work or now > self._busy_at + _LONGEST_LULL_S
