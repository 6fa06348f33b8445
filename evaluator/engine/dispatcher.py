"""Issues permits, each when every limit allows it. A new sample goes to a worker together with its first one."""

import logging
import time
from collections import deque
from decimal import Decimal

from evaluator.engine.backlog import Order
from evaluator.engine.cache import ReplyCache
from evaluator.engine.crew import Crew
from evaluator.engine.funding import Funding, OutOfBudgetError
from evaluator.engine.lanes import Issued, Lane, Lease
from evaluator.engine.plan import Plan
from evaluator.limits.quota import Demand
from evaluator.limits.replicas import Replica
from evaluator.records.call import Reply
from evaluator.worker.messages import Grant, JudgeAsk, Permit, Recall

_STANDBY_COVER_S, _BUSY_COVER_S = 0.05, 0.2
_STANDBY_BELOW_LATENCY_S = 0.3
_BUSY_CALLS_A_SECOND = 50
_MOST_STANDBYS_A_SLOT = 4
_SPARE_LEASES = 256

log = logging.getLogger("evaluator")


class Dispatcher:
    def __init__(
        self, plan: Plan, order: Order, lanes: list[Lane], crew: Crew, funding: Funding, cache: ReplyCache | None
    ) -> None:
        self.lanes, self.crew, self.funding, self.cache = lanes, crew, funding, cache
        self.issued: dict[int, Issued] = {}
        self._plan, self._order = plan, order
        self._last_permit = 0

    @property
    def finished(self) -> bool:
        return self.crew.idle and not any(lane.has_new_work for lane in self.lanes)

    def deal(self) -> None:
        """Lanes take turns, and one that is held back never holds up another."""
        self.crew.deal_leftovers()
        now = time.monotonic()
        ready = deque(sorted((lane for lane in self.lanes if lane.asks or lane.has_new_work), key=lambda x: x.turn))
        contested = {lane.channel.gate for lane in ready if lane.asks}
        while ready:
            lane = ready.popleft()
            if lane.asks:
                lane.held_back_by = self._answer_ask(lane, now)
            elif lane.has_new_work:
                lane.held_back_by = self._start_sample(lane, now, may_stand_by=lane.channel.gate not in contested)
            else:
                continue
            if lane.held_back_by is None:
                lane.turn = self._last_permit
                ready.append(lane)

    def ask_judge(self, sample: Lease, ask: JudgeAsk) -> None:
        lane = self.lanes[-1]
        lease = Lease(sample.key, lane, sample.suite, sample.position, sample.repeat, ask.prompt_bytes, sample.worker)
        lease.owner = sample
        if self.cache and self.cache.covers(lane.model):
            lease.cache_key = self.cache.judge_key(ask.digest)
            if ask.may_reuse and (reply := self.cache.get(lease.cache_key)):
                self.crew.pool.post(sample.worker, Grant(sample.key, None, reply))
                return
        lane.asks.append(lease)

    def stop(self, lanes: list[Lane], reason: str) -> None:
        """Calls in flight may finish, but no more start."""
        needed = [lane for lane in lanes if lane.has_new_work or lane.unanswered or lane.model is self._plan.judge]
        going = [lane for lane in needed if not lane.stopped]
        if going:
            log.error("%s", reason)
        for lane in going:
            lane.stopped, lane.held_back_by = reason, None
            self.funding.retire(lane)
            lane.note_progress()
        self.recall(going)

    def recall(self, lanes: list[Lane]) -> None:
        for lane in lanes:
            for worker in lane.running:
                self.crew.pool.post(worker, Recall(lane.number, self._last_permit))

    def _answer_ask(self, lane: Lane, now: float) -> str | None:
        """Return the kind of limit that holds the lane back, if any."""
        lease = lane.asks[0]
        permit = None
        if not lane.stopped:
            if (replica := lane.channel.free_replica(now)) is None:
                return "concurrency"
            demand = self._demand(lane, lease.suite, lease.prompt_bytes)
            if isinstance(at := lane.channel.earliest(demand, now), str):
                return at
            try:
                if (reserved := self.funding.reserve_again(lease)) is None:
                    return "budget"
                permit = self._issue(lease, lease.worker, replica, demand, at, reserved)
            except OutOfBudgetError:
                lane.denied_for_budget = True
        self.crew.pool.post(lane.asks.popleft().worker, Grant(lease.key, permit))
        return None

    def _start_sample(self, lane: Lane, now: float, *, may_stand_by: bool) -> str | None:
        channel, step = lane.channel, lane.backlog.head
        if lane.leased >= _SPARE_LEASES + (_MOST_STANDBYS_A_SLOT + 1) * channel.concurrency.limit:
            return "workers"
        if lane.model.offline:
            self._assign_without_a_call(lane, None)
            return None
        cache = self.cache
        if cache and lane.looked_up != step and cache.covers(lane.model) and self._serve_from_cache(lane, cache):
            return None
        replica = channel.free_replica(now)
        worker = self.crew.least_busy() if replica else self._short_of_standbys(lane, now) if may_stand_by else None
        if worker is None:
            return "concurrency"
        suite, position, _ = self._order.locate(step)
        demand = self._demand(lane, suite, self._plan.suites[suite].spool.prompt_bytes(position))
        if isinstance(at := channel.earliest(demand, now), str):
            return at
        try:
            if (reserved := self.funding.reserve_first(lane)) is None:
                return "budget"
        except OutOfBudgetError:
            self.stop(self.funding.in_step_with(lane), self.budget_reason)
            return None
        lease = self.crew.lease(lane, step)
        lease.cache_key, lease.for_judge = lane.cache_key, self.funding.for_judge(lane, step)
        lane.backlog.advance()
        self.crew.assign(lease, worker, self._issue(lease, worker, replica, demand, at, reserved))
        return None

    @property
    def budget_reason(self) -> str:
        return f"The budget of ${self.funding.budget.cap:f} cannot cover another call; raise budget_usd to go on"

    def _serve_from_cache(self, lane: Lane, cache: ReplyCache) -> bool:
        lane.looked_up = step = lane.backlog.head
        lane.cache_key = cache.key(lane.number, *self._order.locate(step))
        if reply := cache.get(lane.cache_key):
            self._assign_without_a_call(lane, reply)
        return reply is not None

    def _assign_without_a_call(self, lane: Lane, cached: Reply | None) -> None:
        lease = self.crew.lease(lane, lane.backlog.head)
        self.funding.skip(lane)
        lane.backlog.advance()
        self.crew.assign(lease, self.crew.least_busy(), cached=cached)

    def _short_of_standbys(self, lane: Lane, now: float) -> str | None:
        """A slot idles while its next permit is fetched, which is felt if calls are short or a worker is very busy."""
        channel = lane.channel
        busy = channel.open > _BUSY_CALLS_A_SECOND * lane.latency_s * len(self.crew.workers)
        if not (busy or lane.latency_s < _STANDBY_BELOW_LATENCY_S) or channel.paced or now < channel.gate.settled_at:
            return None
        each = min((_BUSY_COVER_S if busy else _STANDBY_COVER_S) / max(lane.latency_s, 1e-4), _MOST_STANDBYS_A_SLOT)
        return next(
            (worker for worker in self.crew.workers if lane.standing_by[worker] < each * lane.running[worker]), None
        )

    def _demand(self, lane: Lane, suite: int, prompt_bytes: int) -> Demand:
        worst = self.funding.worst[lane.number][suite]
        return lane.channel.meter.estimate(prompt_bytes + worst.schema_bytes, worst.cap)

    def _issue(
        self, lease: Lease, worker: str, replica: Replica | None, demand: Demand, at: float, reserved: Decimal
    ) -> Permit:
        lane = lease.lane
        self._last_permit += 1
        self.issued[self._last_permit] = Issued(lease, worker, lane.channel.take(demand, replica, at), reserved)
        (lane.running if replica else lane.standing_by)[worker] += 1
        return Permit(self._last_permit, replica.url if replica else None, at if lane.channel.paced else None, reserved)
