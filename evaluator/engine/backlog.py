"""Which samples are still to do, in the one order that every model follows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evaluator.engine.plan import Plan
from evaluator.records.tables import Row
from evaluator.store.tables import Tables
from evaluator.worker.rows import ANSWER_COLUMNS

_FAILED, _SCORED = 1, 2


class Order:
    """Numbers each (suite, case, repeat) as a step. Suites take turns, so a run that stops early has some of each."""

    def __init__(self, plan: Plan) -> None:
        sizes = [len(suite.spool) for suite in plan.suites]
        suites = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        positions = np.concatenate([np.arange(size, dtype=np.int32) for size in sizes])
        turns = np.argsort(positions, kind="stable")
        self._suites, self._positions = suites[turns].data, positions[turns].data
        self._first_steps = np.split(np.argsort(turns).astype(np.int32), np.cumsum(sizes)[:-1])
        self._round = len(turns)
        self._samples = [suite.samples for suite in plan.suites]
        rounds = max(suite.repeats for suite in plan.suites)
        self.steps = self._round * rounds
        planned = np.zeros((rounds, self._round), np.uint8)
        for first_steps, samples in zip(self._first_steps, self._samples, strict=True):
            whole, rest = divmod(samples, len(first_steps))
            planned[:whole, first_steps] = planned[whole : whole + 1, first_steps[:rest]] = 1
        self.planned = planned.tobytes()
        """A byte for each step. Suites with fewer repeats than others leave gaps."""

    def locate(self, step: int) -> tuple[int, int, int]:
        """The suite, the position and the repeat."""
        repeat, turn = divmod(step, self._round)
        return self._suites[turn], self._positions[turn], repeat

    def steps_of(self, suite: int, rows: pa.Table) -> NDArray[np.int64]:
        """Each row's step, or -1 for one that the job no longer asks for."""
        positions, repeats = (np.asarray(rows[column], np.int64) for column in ("position", "repeat"))
        first_steps = self._first_steps[suite]
        planned = (positions < len(first_steps)) & (repeats * len(first_steps) + positions < self._samples[suite])
        return np.where(planned, repeats * self._round + first_steps.take(positions, mode="clip"), -1)


class Unscored(NamedTuple):
    step: int
    row: Row
    scored: list[str]
    failed: list[str]


class Backlog:
    """One model's work: a byte for each step. The judge's, with no model's name, is empty."""

    def __init__(self, plan: Plan, model: str | None, order: Order, tables: Tables) -> None:
        self._plan, self._model, self._order, self._tables = plan, model or "", order, tables
        self.todo = bytearray(order.planned if model and not plan.rescoring else order.steps)
        self._states: list[dict[str, NDArray[np.int8]]] = []
        self._lacks_score = np.zeros(order.steps, bool)
        self.answered = [self._strike_stored(suite) for suite in range(len(plan.suites))]
        """How many of each suite's samples were done before."""
        self.left = self.todo.count(1)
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
                    states = self._states[index].items()
                    scored, failed = ([m for m, state in states if state[step] == kind] for kind in (_SCORED, _FAILED))
                    yield Unscored(step, row, scored, failed)

    def _strike_stored(self, index: int) -> int:
        suite = self._plan.suites[index]
        found = [np.empty(0, np.int64)]
        for rows in self._tables.read("samples", self._model, suite.name, ["status"]):
            steps = self._order.steps_of(index, rows.filter(pc.not_equal(rows["status"], "error")))
            found.append(steps[steps >= 0])
        answered = np.concatenate(found)
        np.frombuffer(self.todo, np.uint8)[answered] = 0
        # The spare last entry takes the -1 of rows outside the plan.
        states = {each.metric.name: np.zeros(self._order.steps + 1, np.int8) for each in suite.scorers if len(answered)}
        for rows in self._tables.read("scores", self._model, suite.name, ["config", "status"]) if states else ():
            for each in suite.scorers:
                name = each.metric.name
                current = rows.filter(pc.and_(pc.equal(rows["metric"], name), pc.equal(rows["config"], each.config)))
                failed = np.asarray(pc.equal(current["status"], "error"))
                done = np.asarray(pc.not_equal(current["status"], "skipped")) | (each.judge_params is None)
                # Without a judge, nothing better can be had than the error that is stored.
                failed = failed & (each.judge_params is not None or each.metric.kind != "judge")
                states[name][self._order.steps_of(index, current)] = np.where(failed, _FAILED, _SCORED * done)
        for state in states.values():
            self._lacks_score[answered[state[answered] != _SCORED]] = True
        self._states.append(states if self._lacks_score[answered].any() else {})
        return len(answered)
