"""The servers behind one endpoint: which has a free slot, and which is set aside."""

import math
from collections.abc import Callable
from dataclasses import dataclass

_FAILURES_TO_SET_ASIDE = 6
_LONGEST_REST_S = 4.0


@dataclass(slots=True, eq=False)
class Replica:
    url: str
    slots: int | None = None
    open: int = 0
    failures: int = 0
    """In a row."""
    down_since: float | None = None
    trial_at: float = 0.0
    rest_s: float = 0.25


class Replicas:
    """A replica that is set aside gets one trial call now and then, and rejoins when one succeeds."""

    def __init__(self) -> None:
        self.all: list[Replica] = []
        self.dead: list[str] = []
        """The last address of each managed replica that has died, until another starts in its place."""

    @property
    def up(self) -> list[Replica]:
        return [replica for replica in self.all if replica.down_since is None]

    def choose(self, now: float, usable: Callable[[Replica], bool] | None = None) -> Replica | None:
        best, best_load = None, math.inf
        for replica in filter(usable, self.all) if usable else self.all:
            if replica.down_since is not None:
                if not replica.open and now >= replica.trial_at:
                    return replica
            elif replica.slots is None or replica.open < replica.slots:
                load = (replica.open + 0.5) / (replica.slots or 1)
                if load < best_load:
                    best, best_load = replica, load
        return best

    def rotate(self) -> None:
        """Lets equally loaded replicas take turns."""
        if len(self.all) > 1:
            self.all.append(self.all.pop(0))

    def succeeded(self, replica: Replica) -> bool:
        """Return whether it has just rejoined."""
        rejoined = replica.down_since is not None
        replica.failures, replica.down_since, replica.rest_s = 0, None, 0.25
        return rejoined

    def failed(self, replica: Replica, now: float, *, unreachable: bool) -> bool:
        """Return whether it has just been set aside.

        One that fails quickly always has a free slot, and would draw all the work away from the healthy ones.
        """
        replica.failures += 1
        others_work = any(other is not replica for other in self.up)
        if not unreachable and not others_work:
            replica.down_since = None
            return False
        was_up = replica.down_since is None
        if was_up and not unreachable and replica.failures < _FAILURES_TO_SET_ASIDE:
            return False
        if was_up:
            replica.down_since = now
        if now >= replica.trial_at:
            replica.trial_at = now + replica.rest_s
            replica.rest_s = min(2 * replica.rest_s, _LONGEST_REST_S)
        return was_up
