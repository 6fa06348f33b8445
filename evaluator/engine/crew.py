"""Hands samples to workers, and takes back those of a worker that is lost."""

import time
from collections import deque
from collections.abc import Iterator

import msgspec

from cluster.leases import Leases
from cluster.pool import Pool
from evaluator.engine.backlog import Order, Unscored
from evaluator.engine.lanes import Lane, Lease
from evaluator.engine.plan import Plan
from evaluator.records.call import Reply
from evaluator.records.tables import Row, unpack
from evaluator.worker.messages import Permit, Task
from evaluator.worker.rows import identify, stored_case

_MOST_WAITING_FOR_SCORES = 512


class Crew:
    pool: Pool

    def __init__(self, plan: Plan, order: Order, lanes: list[Lane], seats: int) -> None:
        self.leases: Leases[Lease] = Leases()
        self.workers: deque[str] = deque()
        self.seats = seats
        self._plan, self._order, self._lanes = plan, order, lanes
        self._again: deque[Lease] = deque()
        self._suspects: deque[Lease] = deque()
        self._isolation_seat: int | None = None
        self._isolated: str | None = None
        self._stored = self._stored_answers()
        self._stored_left = sum(lane.backlog.unscored for lane in lanes)
        self._being_scored: set[Lease] = set()

    @property
    def idle(self) -> bool:
        return not (self._stored_left or any(lane.leased for lane in self._lanes))

    def joined(self, worker: str, seat: int) -> None:
        self.leases.open(worker)
        if seat == self._isolation_seat:
            self._isolated = worker
        else:
            self.workers.append(worker)
        for lane in self._lanes:
            lane.running[worker] = lane.standing_by[worker] = 0
            lane.channel.gate.unsettle(time.monotonic())

    def lose(self, worker: str) -> list[Lease]:
        """Queue its samples to be done again. Return those that keep killing workers."""
        alone = worker == self._isolated
        if alone:
            self._isolated = None
        else:
            self.workers.remove(worker)
        for lane in self._lanes:
            del lane.running[worker], lane.standing_by[worker]
            lane.asks = deque(lease for lease in lane.asks if lease.worker != worker)
        condemned: list[Lease] = []
        for lease, fate in self.leases.forfeit(worker, alone=alone):
            (condemned if fate == "condemned" else self._suspects if fate == "alone" else self._again).append(lease)
        if self._suspects and self._isolation_seat is None and self.pool.replacing:
            self._isolation_seat = self.pool.add_seat()
        return condemned

    def least_busy(self) -> str:
        self.workers.rotate()
        held = self.leases.held
        return min(self.workers, key=lambda worker: len(held[worker]))

    def lease(self, lane: Lane, step: int, answer: Unscored | None = None) -> Lease:
        suite, position, repeat = self._order.locate(step)
        size = self._plan.suites[suite].spool.prompt_bytes(position)
        lane.leased += 1
        lane.unanswered += answer is None
        return Lease(step * len(self._lanes) + lane.number, lane, suite, position, repeat, size, answer=answer)

    def assign(self, lease: Lease, worker: str, permit: Permit | None = None, cached: Reply | None = None) -> None:
        lease.worker = worker
        self.leases.held[worker][lease.key] = lease
        cell = lease.lane.number * len(self._plan.suites) + lease.suite
        if stored := self.stored_answer(lease):
            case = msgspec.Raw(msgspec.msgpack.encode(stored_case(stored.row)))
            task = Task(
                lease.key, cell, lease.position, lease.repeat, case, None, None, True, stored.scored, stored.failed
            )
        else:
            case = msgspec.Raw(self._plan.suites[lease.suite].packed(lease.position, lease.repeat))
            task = Task(lease.key, cell, lease.position, lease.repeat, case, permit, cached)
        self.pool.post(worker, task)

    def finish(self, lease: Lease) -> None:
        lane = lease.lane
        lane.leased -= 1
        lane.unanswered -= lease.answer is None
        self._being_scored.discard(lease)
        lane.note_progress()

    def deal_leftovers(self) -> None:
        """Give out the samples of lost workers, and stored answers that lack a score. Each asks for its own permits."""
        while self._again:
            self.assign(self._again.popleft(), self.least_busy())
        if self._suspects and self._isolated and not self.leases.held[self._isolated]:
            self.assign(self._suspects.popleft(), self._isolated)
        while self._stored_left and len(self._being_scored) < _MOST_WAITING_FOR_SCORES:
            lease = next(self._stored)
            self._stored_left -= 1
            self._being_scored.add(lease)
            self.assign(lease, self.least_busy())

    def identify(self, lease: Lease) -> Row:
        lease = lease.owner or lease
        suite = self._plan.suites[lease.suite]
        case = stored_case(lease.answer.row) if isinstance(lease.answer, Unscored) else suite.spool.case(lease.position)
        return identify(lease.lane.model.name, suite.name, case, lease.position, lease.repeat)

    def stored_answer(self, lease: Lease) -> Unscored | None:
        if isinstance(lease.answer, bytes):
            sample_id = self.identify(lease)["sample_id"]
            row = next(row for row in unpack(lease.answer, "samples") if row["sample_id"] == sample_id)
            lease.answer = Unscored(lease.key // len(self._lanes), row, [], [])
        return lease.answer

    def _stored_answers(self) -> Iterator[Lease]:
        for lane in self._lanes:
            for answer in lane.backlog.stored_answers():
                yield self.lease(lane, answer.step, answer)
