"""Which samples are still to be asked, in the one order that every model follows."""

from collections.abc import Collection
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evaluator.engine.plan.plan import SuitePlan
from evaluator.store.counting import is_asked_for
from evaluator.store.score_sheet import draws


class Place(NamedTuple):
    suite: int
    position: int
    repeat: int


class Order:
    """Numbers each place as a step. Suites take turns, so a run that stops early has some of each."""

    def __init__(self, suites: list[SuitePlan], *, at_random: bool = False) -> None:
        """With `at_random`, a suite that is not shuffled is asked in a seeded order all the same."""
        self.suites = suites
        sizes = [len(suite.cases) for suite in suites]
        numbers = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        positions = np.concatenate([np.arange(size, dtype=np.int32) for size in [0, *sizes]])
        self._draws = [
            draws(len(each.cases), each.seed, shuffled=each.suite.shuffle or not at_random) for each in suites
        ]
        turns = np.argsort(np.concatenate([positions[:0], *self._draws]), kind="stable")
        self._numbers, self._positions = numbers[turns].data, positions[turns].data
        self._first_steps = np.split(np.argsort(turns).astype(np.int32), np.cumsum(sizes, dtype=int))[:-1]
        self._round = len(turns)
        planned = np.zeros((max((suite.repeats for suite in suites), default=0), self._round), np.uint8)
        for first_steps, suite in zip(self._first_steps, suites, strict=True):
            whole, rest = divmod(suite.samples, len(first_steps))
            planned[:whole, first_steps] = planned[whole : whole + 1, first_steps[:rest]] = 1
        self.planned = planned.tobytes()
        """A byte for each step. Suites with fewer repeats than others leave gaps."""
        self.locate = lru_cache(1)(self._locate)  # each limit in turn asks about the same step

    @cached_property
    def prefixes(self) -> NDArray[np.uint32]:
        """For each step of the first repeat, as `Prefixes.longest` gives them."""
        prefixes = np.zeros(self._round, np.uint32)
        for first_steps, suite in zip(self._first_steps, self.suites, strict=True):
            prefixes[first_steps] = suite.prefixes.longest
        return prefixes

    def prefix_of(self, place: Place) -> int:
        return int(self.prefixes[self._first_steps[place.suite][place.position]])

    def _locate(self, step: int) -> Place:
        repeat, turn = divmod(step, self._round)
        return Place(self._numbers[turn], self._positions[turn], repeat)

    def step_of(self, place: Place) -> int | None:
        """None if the job does not ask for it."""
        steps = self._first_steps[place.suite]
        is_asked = (
            place.position < len(steps)
            and place.repeat * len(steps) + place.position < self.suites[place.suite].samples
        )
        return place.repeat * self._round + int(steps[place.position]) if is_asked else None

    def first_steps(self, suite: int, cases: int, repeats: int | None = None) -> NDArray[np.int64]:
        """Of the cases that are asked first, in all their repeats or in that many."""
        starts = np.arange(self.suites[suite].repeats)[:repeats] * self._round
        steps: NDArray[np.int64] = np.add.outer(starts, self._first_steps[suite][self._draws[suite] < cases]).ravel()
        return steps

    def steps_of(self, suite: int, rows: pa.Table) -> NDArray[np.int64]:
        """Of those rows that the job asks for."""
        first_steps = self._first_steps[suite]
        asked = is_asked_for(rows, len(first_steps), self.suites[suite].samples)
        positions, repeats = (np.asarray(rows[column], np.int64)[asked] for column in ("position", "repeat"))
        steps: NDArray[np.int64] = repeats * self._round + first_steps[positions]
        return steps


class Backlog:
    """One model's samples that have no answer yet: a byte for each step."""

    def __init__(self, order: Order, todo: bytearray, begun: Collection[int] = ()) -> None:
        """`begun` are the steps that an earlier sitting has paid for in part, or has seen fail."""
        self.order, self.todo, self._begun = order, todo, begun
        self.left = todo.count(1)
        self.head = todo.find(1)
        """The next step to ask, or -1."""
        self.held = np.zeros(0, bool)
        """For each step, whether it waits for a later round. Empty until `hold`."""

    @property
    def has_begun_samples(self) -> bool:
        return any(self.todo[step] for step in self._begun)

    def hold(self) -> None:
        """Keep every sample that is not begun back until it is released."""
        if not len(self.held):
            todo = np.frombuffer(self.todo, np.uint8)
            self.held = todo.astype(bool)
            self.held[list(self._begun)] = False
            todo[self.held] = 0
            self.left, self.head = self.todo.count(1), self.todo.find(1)

    def release(self, suite: int, cases: int, repeats: int | None = None) -> int:
        """Let in what is held of the suite's first cases. Return how many samples that is."""
        steps = self.order.first_steps(suite, cases, repeats)
        steps = steps[self.held[steps]]
        self.held[steps], np.frombuffer(self.todo, np.uint8)[steps] = False, 1
        self.left, self.head = self.left + len(steps), self.todo.find(1)
        return len(steps)

    def step_at(self, share: float) -> int:
        """One that lies this share of the way to the end."""
        return self.todo.find(1, self.head + int(share * (self.todo.rfind(1) - self.head)))

    def take(self, step: int) -> Place:
        self.todo[step] = 0
        self.left -= 1
        if step == self.head:
            self.head = self.todo.find(1, step)
        return self.order.locate(step)
