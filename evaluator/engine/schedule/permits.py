"""The permits that are out, and the slots, quota and money that each holds."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from evaluator.engine.schedule.funds import Funds
from evaluator.engine.schedule.limits.budget import Reservation
from evaluator.engine.schedule.limits.limiter import Ticket
from evaluator.engine.schedule.queues import ModelQueue
from evaluator.engine.schedule.samples import Sample
from evaluator.engine.worker.messages import Permit, Settled
from evaluator.engine.worker.rows import call_row
from evaluator.records.call import CallSize
from evaluator.records.location import public_location
from evaluator.records.tables import ZERO, Row

_STANDBY_COVER_S, _BUSY_COVER_S = 0.05, 0.2
_STANDBY_BELOW_LATENCY_S = 0.3
_BUSY_CALLS_A_SECOND = 50
MOST_STANDBYS_A_SLOT = 4
_MOST_STANDBYS_UNDER_A_BUDGET = 0.25  # one that is lost counts as spent


class Issued(msgspec.Struct):
    queue: ModelQueue
    sample: Sample | None
    worker: str
    size: CallSize
    ticket: Ticket
    reserved: Reservation


class PermitBook:
    """Each permit ends in one of three ways: settled, returned unused, or written off."""

    def __init__(self, queues: list[ModelQueue], funds: Funds) -> None:
        self.last_id = 0
        self._funds = funds
        self._issued: dict[int, Issued] = {}
        self._running = {queue: defaultdict[str, int](int) for queue in queues}
        self._standing_by = {queue: defaultdict[str, int](int) for queue in queues}
        self._latency_s = dict.fromkeys(queues, math.inf)

    def __getitem__(self, permit: int) -> Issued:
        return self._issued[permit]

    def in_flight(self, queue: ModelQueue) -> int:
        return sum(list(self._running[queue].values()))

    def open_at(self, queue: ModelQueue) -> list[int]:
        """In order, the permits that hold a slot of the queue's."""
        return [permit for permit, each in self._issued.items() if each.queue is queue and each.ticket.replica]

    def holders(self, queue: ModelQueue) -> list[str]:
        counts = *self._running[queue].items(), *self._standing_by[queue].items()
        return list(dict.fromkeys(worker for worker, count in counts if count))

    def issue(self, issued: Issued) -> Permit:
        queue, ticket = issued.queue, issued.ticket
        self.last_id += 1
        self._issued[self.last_id] = issued
        self._count(issued, 1)
        url, not_before = (
            ticket.replica.url if ticket.replica else None,
            ticket.began_at if queue.limiter.paced else None,
        )
        return Permit(self.last_id, url, not_before, issued.reserved.amount)

    def short_of_standbys(self, queue: ModelQueue, workers: Sequence[str], now: float) -> str | None:
        """A slot idles while its next permit is fetched, which is felt if calls are short or a worker is very busy."""
        limiter, latency_s = queue.limiter, self._latency_s[queue]
        busy = limiter.open > _BUSY_CALLS_A_SECOND * latency_s * len(workers)
        if not (busy or latency_s < _STANDBY_BELOW_LATENCY_S) or limiter.paced or now < limiter.endpoint.settled_at:
            return None
        most = _MOST_STANDBYS_UNDER_A_BUDGET if self._funds.is_capped(queue) else MOST_STANDBYS_A_SLOT
        each = min((_BUSY_COVER_S if busy else _STANDBY_COVER_S) / max(latency_s, 1e-4), most)
        standing_by, running = self._standing_by[queue], self._running[queue]
        for worker in workers:
            if standing_by[worker] < each * running[worker]:
                return worker
        return None

    def settle(self, call: Settled, now: float, *, nodes_fault: bool) -> bool:
        """Return whether its replica was set aside or has rejoined, or its quota paused."""
        self._count(issued := self._issued.pop(call.permit), -1)
        queue, ticket, size = issued.queue, issued.ticket, issued.size
        cost = (call.cost or ZERO) + call.unconfirmed
        self._funds.settle(queue, issued.sample, issued.reserved, cost, answered=call.failure is None)
        if call.failure:
            return queue.limiter.failed(ticket, call.failure, now, nodes_fault=nodes_fault)
        if call.outcome != "refused" or call.usage:  # a filter's error names no model
            self._funds.served_by(queue, call.served_model)
        used, successor = ticket.demand, None
        if call.usage:
            self._funds.observe(queue, issued.sample, size, call.usage)
        if call.usage and ticket.debits:
            used = queue.limiter.meter.actual(size.prompt_bytes, size.cap, call.usage)
        if call.successor is not None:
            successor = self._issued[call.successor].ticket
            self._standing_by[queue][issued.worker] -= 1
            self._running[queue][issued.worker] += 1
        self._latency_s[queue] = min(self._latency_s[queue], 10 * call.latency_s) * 0.9 + call.latency_s * 0.1
        return queue.limiter.succeeded(ticket, used, successor, now)

    def take_back(self, permit: int) -> None:
        self._count(unused := self._issued.pop(permit), -1)
        unused.queue.limiter.withdraw(unused.ticket)
        self._funds.settle(unused.queue, unused.sample, unused.reserved, ZERO, answered=False)

    def write_off(self, worker: str, outcome: str, sitting: int, now: float) -> list[Row]:
        """Each of its permits may have been used and billed, so each gets a row and stays unconfirmed."""
        rows = []
        for permit in [permit for permit, issued in self._issued.items() if issued.worker == worker]:
            self._count(issued := self._issued.pop(permit), -1)
            queue, ticket, at_risk = issued.queue, issued.ticket, issued.reserved.at_risk
            queue.limiter.vacate(ticket)
            self._funds.settle(queue, issued.sample, issued.reserved, at_risk, answered=False)
            queue.tally.count_written_off(outcome, at_risk)
            if issued.sample:
                started_at = time.time() - (now - ticket.began_at)
                row = call_row(issued.sample.identity(), queue.model.role, sitting, permit, started_at, at_risk)
                url = ticket.replica and public_location(ticket.replica.url)
                rows.append(row | {"worker": worker, "url": url, "outcome": outcome, "cost_usd": ZERO})
        return rows

    def _count(self, issued: Issued, change: int) -> None:
        (self._running if issued.ticket.replica else self._standing_by)[issued.queue][issued.worker] += change
