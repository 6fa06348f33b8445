"""Which samples are still to do, in the one order that every model follows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evaluator.engine.plan import Plan
from evaluator.records.call import Reply
from evaluator.store.tables import Tables
from evaluator.worker.rows import ANSWER_COLUMNS, stored_reply


class Order:
    """Numbers each (suite, case, repeat) as a step. Suites take turns, so a run that stops early has some of each."""

    def __init__(self, sizes: list[int], repeats: int) -> None:
        suites = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        positions = np.concatenate([np.arange(size, dtype=np.int32) for size in sizes])
        turns = np.argsort(positions, kind="stable")
        self._suites, self._positions = suites[turns].data, positions[turns].data
        self._first_steps = np.split(np.argsort(turns).astype(np.int32), np.cumsum(sizes)[:-1])
        self._round = len(turns)
        self._repeats = repeats
        self.steps = self._round * repeats

    def locate(self, step: int) -> tuple[int, int, int]:
        """The suite, the position and the repeat."""
        repeat, turn = divmod(step, self._round)
        return self._suites[turn], self._positions[turn], repeat

    def steps_of(self, suite: int, rows: pa.Table) -> NDArray[np.int64]:
        """Each row's step, or -1 for one that the job no longer asks for."""
        positions, repeats = (np.asarray(rows[column], np.int64) for column in ("position", "repeat"))
        first_steps = self._first_steps[suite]
        planned = (positions < len(first_steps)) & (repeats < self._repeats)
        return np.where(planned, repeats * self._round + first_steps.take(positions, mode="clip"), -1)


class Unscored(NamedTuple):
    step: int
    reply: Reply
    scored: list[str]


class Backlog:
    """One model's work: a byte for each step."""

    def __init__(self, plan: Plan, model: str, order: Order, tables: Tables) -> None:
        self._plan, self._model, self._order, self._tables = plan, model, order, tables
        self.todo = bytearray(b"\1") * order.steps
        self._scored: list[dict[str, NDArray[np.bool_]]] = []
        self._lacks_score = np.zeros(order.steps, bool)
        self.answered = [self._strike_stored(suite) for suite in range(len(plan.suites))]
        """How many of each suite's samples were done before."""
        self.left = order.steps - sum(self.answered)
        self.unscored = int(self._lacks_score.sum())
        self.head = self.todo.find(1)
        """The next step to ask, or -1."""

    def advance(self) -> None:
        self.todo[self.head] = 0
        self.left -= 1
        self.head = self.todo.find(1, self.head)

    def stored_answers(self) -> Iterator[Unscored]:
        """The answers that lack a score. They are scored as they stand, and never asked for again."""
        for index, suite in enumerate(self._plan.suites if self.unscored else ()):
            for rows in self._tables.read("samples", self._model, suite.name, ANSWER_COLUMNS):
                steps = self._order.steps_of(index, rows)
                wanted = (steps >= 0) & self._lacks_score[steps]
                for step, row in zip(steps[wanted].tolist(), rows.filter(wanted).to_pylist(), strict=True):
                    yield Unscored(
                        step, stored_reply(row), [m for m, done in self._scored[index].items() if done[step]]
                    )

    def _strike_stored(self, index: int) -> int:
        suite = self._plan.suites[index]
        found = [np.empty(0, np.int64)]
        for rows in self._tables.read("samples", self._model, suite.name, ["status"]):
            steps = self._order.steps_of(index, rows.filter(pc.not_equal(rows["status"], "error")))
            found.append(steps[steps >= 0])
        answered = np.concatenate(found)
        np.frombuffer(self.todo, np.uint8)[answered] = 0
        # The spare last entry takes the -1 of rows outside the plan.
        scored = {metric.name: np.zeros(self._order.steps + 1, bool) for metric in suite.metrics if len(answered)}
        for rows in self._tables.read("scores", self._model, suite.name, ["config", "status"]) if scored else ():
            for metric in suite.metrics:
                current = pc.and_(pc.equal(rows["metric"], metric.name), pc.equal(rows["config"], metric.config))
                good = rows.filter(pc.and_(current, pc.not_equal(rows["status"], "error")))
                scored[metric.name][self._order.steps_of(index, good)] = True
        for done in scored.values():
            self._lacks_score[answered[~done[answered]]] = True
        self._scored.append(scored if self._lacks_score[answered].any() else {})
        return len(answered)
