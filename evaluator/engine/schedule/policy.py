"""Chooses each model's next sample. The scheduler only asks whether it can be started.

It is the first in the order that all models follow, of those that the open round lets in. A server's prompt cache may
bring one forward from close behind, a vendor's has one go ahead alone, and a failing model is tried on one from afar.
"""

import random

import msgspec

from evaluator.engine.schedule.affinity import Affinity
from evaluator.engine.schedule.limits.replicas import Replica
from evaluator.engine.schedule.queues import ModelQueue
from evaluator.engine.schedule.rounds import Rounds
from evaluator.engine.schedule.samples import Sample
from evaluator.providers.wire.cache_marks import prefix_of

_LONGEST_WARMING_S = 10.0
"""A prompt is cached once it has been read, so a long reply need not be awaited."""
_MOST_WARMINGS = 16
"""For one model, since each holds up its other samples."""


class NextSample(msgspec.Struct):
    step: int
    replica: Replica | None = None
    """Set if it must go to this one."""
    is_a_trial: bool = False
    """It is paid for by itself, and not together with the steps before it."""


class SamplePolicy:
    def __init__(self, queues: list[ModelQueue], seed: int, rounds: Rounds | None = None) -> None:
        self.affinity = Affinity(queues)
        self._rounds, self._random = rounds, random.Random(seed)
        self._warmed: dict[ModelQueue, set[str]] = {queue: set() for queue in queues if queue.shared_starts}
        self._warming: dict[ModelQueue, tuple[Sample, float]] = {}
        """The sample that is putting a shared start in the vendor's cache, and when the others stop waiting."""

    def choices(self, queue: ModelQueue, now: float) -> list[NextSample]:
        """The best first. The next is for when the budget cannot pay for the one before."""
        if not self.affinity.steers(queue):
            return [NextSample(queue.backlog.head)]
        replica = queue.limiter.free_replica(now, self.affinity.has_room)
        if replica is None or (step := self.affinity.next_step(queue, replica)) is None:
            return []
        return [NextSample(step, replica), NextSample(queue.backlog.head, replica)]

    def trial(self, queue: ModelQueue) -> NextSample:
        """The cause of a model's failures may be a stretch of bad cases."""
        return NextSample(queue.backlog.step_at(self._random.random()), is_a_trial=True)

    def is_warming(self, queue: ModelQueue, now: float) -> bool:
        """While it is, another sample would pay for the shared start again."""
        return queue in self._warming and now < self._warming[queue][1]

    def open_a_round(self) -> bool:
        """Call it when all else is finished. Return whether that gave any model a sample."""
        return self._rounds is not None and self._rounds.open_next()

    def stored(self, record: bytes) -> None:
        if self._rounds:
            self._rounds.note(record)

    def started(self, sample: Sample, now: float) -> None:
        if (warmed := self._warmed.get(queue := sample.queue)) is None:
            return
        suite = sample.suite
        messages = suite.suite.messages(suite.case(sample.place.position, sample.place.repeat))
        if (start := prefix_of(messages, suite.shared_starts)) and start not in warmed:
            warmed.add(start)
            self._warming[queue] = sample, now + _LONGEST_WARMING_S
            if len(warmed) >= min(len(queue.shared_starts), _MOST_WARMINGS):
                del self._warmed[queue]

    def settled(self, sample: Sample | None) -> None:
        """One of the sample's calls has ended."""
        if self._warming and sample and (first := self._warming.get(sample.queue)) and first[0] is sample:
            del self._warming[sample.queue]
