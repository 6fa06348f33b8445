"""Tells when a model will reject every request, whatever words its server has for that."""

import re
from dataclasses import dataclass

from evaluator.records.call import Failure

_RUN_TO_SUSPECT = 16
_TRIALS = 8
_TRIALS_TO_CONFIRM = 6
_NUMBERS_AND_IDS = re.compile(r"\b\w*\d\w*")


@dataclass(slots=True)
class _Run:
    last_permit: int
    """The newest that was out when the first of them came. If a later call succeeds, the fault is the samples'."""
    count: int = 0


class RejectionWatch:
    """For one model. After a run of like rejections, cases from all over the backlog are tried."""

    def __init__(self) -> None:
        self._runs: dict[tuple[int | None, str], _Run] = {}
        self._newest_answer = 0
        self.suspect: _Run | None = None
        self._trials: set[int] = set()
        self._confirmed = 0
        self._deciding = False

    @property
    def wants_a_trial(self) -> bool:
        return self.suspect is not None

    @property
    def holds(self) -> bool:
        return self.suspect is not None and len(self._trials) >= _TRIALS and not self._deciding

    def issued(self, permit: int) -> bool:
        """Return whether this call is the model's last chance."""
        if not self.suspect:
            return False
        self._trials.add(permit)
        last_chance, self._deciding = self._deciding, False
        return last_chance

    def answered(self, permit: int) -> None:
        if permit > self._newest_answer:
            self._newest_answer = permit
        if self.suspect and permit > self.suspect.last_permit:
            self.suspect, self._deciding = None, False

    def rejected(self, failure: Failure, permit: int, last_permit: int) -> None:
        wording = failure.http_status, _NUMBERS_AND_IDS.sub("", failure.message[:200])
        run = self._runs.setdefault(wording, _Run(last_permit))
        run.count += 1
        if run is self.suspect:
            self._confirmed += permit in self._trials
        elif not self.suspect and run.count >= _RUN_TO_SUSPECT and self._newest_answer <= run.last_permit:
            self.suspect, self._trials, self._confirmed = run, set(), 0

    def weigh_trials(self) -> None:
        """Call it when no call is open, since rejections come back sooner than answers."""
        if self.holds:
            self._deciding = self._confirmed >= _TRIALS_TO_CONFIRM
            if not self._deciding:
                self.suspect = None
