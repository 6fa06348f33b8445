"""A sample between leaving the backlog and being finished."""

from decimal import Decimal
from functools import lru_cache

import msgspec

from evaluator.engine.plan.plan import SuitePlan
from evaluator.engine.schedule.backlog import Place
from evaluator.engine.schedule.earlier import Replies, StoredAnswer
from evaluator.engine.schedule.queues import ModelQueue
from evaluator.engine.worker.messages import Permit, Reused, Scorer, Task
from evaluator.engine.worker.rows import identify, sample_row, score_row, stored_case
from evaluator.metrics.verdicts import failed
from evaluator.records.call import Failure, Fault
from evaluator.records.matches import Rival
from evaluator.records.tables import ZERO, Row, pack, unpack
from evaluator.solvers.base import Demand
from evaluator_cluster.hosts import Node

_MOST_TRIES = 3
"""Of a sample whose solver asks for another."""


class Sample(msgspec.Struct, eq=False):
    """It holds all that is needed to go on with it on another worker, with nothing bought again."""

    key: int
    queue: ModelQueue
    place: Place
    replies: Replies
    answer: bytes | StoredAnswer | None = None
    """Its row, or the journal record that holds it."""
    scored: tuple[str, ...] = ()
    """Metrics whose scores were stored in this sitting."""
    earmarks: dict[ModelQueue, Decimal] = {}
    """Budget kept for its later calls to each model."""
    waits_for: ModelQueue | None = None
    """Set while it moves to a node that can reach this model, or waits for the model's batch."""
    headline: float | None = None
    """Its score, if that was made before it last left a worker."""
    rival: Rival | None = None
    scorers: list[Scorer] | None = None
    """A match has its rival, and its own scorer in place of the suite's."""
    reused: Reused | None = None
    is_new: bool = False
    """It came from the backlog."""
    is_typical: bool = True
    """None of its replies was paid for before, so it shows what a sample costs."""
    is_asked_again: bool = False
    demand: Demand | None = None
    failed_on: tuple[Node, ...] = ()
    batch_round: int = 0
    """How often it has waited for a batch."""
    batched_at: frozenset[tuple[str, int]] = frozenset()
    """Each `Wanted.progress` at which it has put a new request in a batch, with the round."""
    spent: Decimal = ZERO
    peak: Decimal = ZERO
    """Both are kept only under a budget."""

    @property
    def suite(self) -> SuitePlan:
        return self.queue.backlog.order.suites[self.place.suite]

    def task(self, permit: Permit | None = None) -> Task:
        suite, position, repeat = self.place
        suites = self.queue.backlog.order.suites
        stored = self.stored_answer() if self.answer else None
        case = msgspec.msgpack.encode(stored_case(stored.row)) if stored else suites[suite].packed(position, repeat)
        return Task(
            self.key,
            self.queue.cell(suite),
            position,
            repeat,
            msgspec.Raw(case),
            permit,
            self.replies.copy(),
            stored.scored if stored else None,
            self.rival,
            self.reused,
            self.is_asked_again,
            len(self.failed_on) + 1 >= _MOST_TRIES,
        )

    def identity(self) -> Row:
        _, position, repeat = self.place
        stored = self.answer if isinstance(self.answer, StoredAnswer) else None
        case = stored_case(stored.row) if stored else self.suite.cases.case(position)
        identity = identify(self.suite.variant(self.queue.model), self.suite.name, case, position, repeat)
        return identity | {"rival": self.rival.name} if self.rival else identity

    def failure_record(self, why: str) -> bytes:
        """An answer that was stored stays, and only its scores fail."""
        suite, identity = self.suite, self.identity()
        if stored := self.stored_answer():
            lacking = [each for each in self.scorers or suite.scorers if each.metric.name not in stored.scored]
            return pack(scores=[score_row(identity, each.metric.name, each.config, failed(why)) for each in lacking])
        case = suite.case(self.place.position, self.place.repeat)
        return pack(samples=[sample_row(identity, case, suite.suite.messages(case), Failure(Fault.TRANSIENT, why))])

    def stored_answer(self) -> StoredAnswer | None:
        if isinstance(self.answer, bytes):
            self.answer = StoredAnswer(_answers_in(self.answer)[self.identity()["sample_id"]], [])
        return StoredAnswer(self.answer.row, [*self.answer.scored, *self.scored]) if self.answer else None


@lru_cache(8)
def _answers_in(record: bytes) -> dict[str, Row]:
    """The samples of one record tend to leave their worker together."""
    return {row["sample_id"]: row for row in unpack(record, "samples")}
