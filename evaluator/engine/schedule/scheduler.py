"""Gives out samples and permits, each when every limit allows it, and takes in what workers report."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from evaluator.engine.plan.stops import budget_stop
from evaluator.engine.schedule.deferral import WAITS, Decision, Deferral
from evaluator.engine.schedule.faults import FaultHandler
from evaluator.engine.schedule.funds import Funds, MatchesFirstError, OutOfBudgetError
from evaluator.engine.schedule.health import Health
from evaluator.engine.schedule.in_hand import SamplesInHand
from evaluator.engine.schedule.limits.budget import Budget, Reservation
from evaluator.engine.schedule.limits.limiter import EndpointLimiter
from evaluator.engine.schedule.lookups import Lookups
from evaluator.engine.schedule.outages import PATIENCE_S, EndpointWatch, OutageWatch, Wait
from evaluator.engine.schedule.permits import MOST_STANDBYS_A_SLOT, Issued, PermitBook
from evaluator.engine.schedule.placement import Placement
from evaluator.engine.schedule.policy import NextSample, SamplePolicy
from evaluator.engine.schedule.queues import ModelQueue
from evaluator.engine.schedule.reach import Reach
from evaluator.engine.schedule.roster import Roster
from evaluator.engine.schedule.rounds import Rounds
from evaluator.engine.schedule.samples import Sample
from evaluator.engine.schedule.state import Outlet, QueueState
from evaluator.engine.schedule.unscored import Match
from evaluator.engine.worker.messages import Ask, Delivery, Grant, Permit, Scorer, Settled
from evaluator.records.call import CallSize, Failure
from evaluator.records.notices import Stop
from evaluator.records.tables import ZERO, pack
from evaluator_cluster.hosts import Node

_SPARE_SAMPLES, _SPARE_BYTES = 256, 8 * 2**20
"""Of those that workers hold beyond a model's slots."""
_MOST_HELD_BACK = 8
"""Once this many of an endpoint's queues are held back, its others most likely are too."""
_FULL_WALK_S_A_QUEUE = 1e-4


class QueueStatus(NamedTuple):
    in_flight: int
    in_hand: int
    """Samples that have left the backlog and are not finished."""
    to_answer: int
    """Samples that this sitting still expects an answer to."""
    stop: Stop | None
    held_back_by: str | None
    outage: Wait | None
    in_batches: int
    """Those in hand that wait in the driver for a batch."""
    in_doubt: int = 0
    """Those in hand whose refusal waits for other calls to bear it out."""

    @property
    def at_work(self) -> int:
        return max(self.in_hand - self.in_batches - self.in_doubt, 0)


class Scheduler:
    """It never waits, and reads only the clock that it is given, so tests can run days of traffic in a second."""

    def __init__(
        self,
        queues: list[ModelQueue],
        budget: Budget,
        lookups: Lookups,
        outlet: Outlet,
        sitting: int = 0,
        clock: Callable[[], float] = time.monotonic,
        patience_s: float = PATIENCE_S,
        rounds: Rounds | None = None,
    ) -> None:
        """`patience_s` is for endpoints that have worked, and set none of their own."""
        self.queues, self.budget, self.lookups = queues, budget, lookups
        self._outlet, self._sitting, self._clock = outlet, sitting, clock
        watches: dict[EndpointLimiter, EndpointWatch] = defaultdict(EndpointWatch)
        self._states = {
            queue: QueueState(queue, Health(queue, OutageWatch(queue, watches[queue.limiter.endpoint], patience_s)))
            for queue in queues
        }
        self.funds = Funds(queues, budget)
        self.deferral: Deferral | None = None
        self._permits = PermitBook(queues, self.funds)
        self.policy = SamplePolicy(queues, sitting, rounds)
        self._affinity = self.policy.affinity
        self._roster = Roster()
        self._reach = Reach(self._roster.nodes)
        self._faults = FaultHandler(self._states, self._permits, self.funds, self._roster, self._reach, outlet)
        self._samples = SamplesInHand(
            self._states, self.funds, self._roster, self._reach, self._affinity, outlet, clock
        )
        self._ticked_at = self._full_walk_at = clock()

    # What others may read

    @property
    def finished(self) -> bool:
        return not (
            self._samples.unscored.left or any(each.in_hand or each.has_new_work for each in self._states.values())
        )

    @property
    def matches_left(self) -> int:
        return self._samples.unscored.matches_left

    @property
    def placement(self) -> Placement:
        return self._samples.placement

    @property
    def workers(self) -> int:
        return len(self._roster.workers)

    @property
    def busy_workers(self) -> set[str]:
        return {worker for worker, held in self._roster.held.items() if held}

    @property
    def needs_an_isolated_worker(self) -> bool:
        return self._roster.has_suspects

    @property
    def reaches_no_server(self) -> bool:
        """For some model. A worker on another node might."""
        return any(
            each.health.outage.paused and not each.stop and not queue.limiter.endpoint.replicas.up
            for queue, each in self._states.items()
        )

    @property
    def warnings(self) -> list[str]:
        return list(self._reach.warnings.values())

    @property
    def _budget_stop(self) -> Stop:
        return budget_stop(self.budget.cap, is_a_share=self.budget.is_a_share)

    @property
    def stops(self) -> list[Stop]:
        stops = (
            each.stop or (self._budget_stop if each.denied_for_budget else each.health.suspected)
            for each in self._states.values()
        )
        return list(dict.fromkeys(filter(None, stops)))

    def status(self, queue: ModelQueue) -> QueueStatus:
        own, in_flight = self._states[queue], self._permits.in_flight(queue)
        outage = None if own.stop else own.health.outage.wait(self._clock())
        waiting = own.in_batches, own.health.refusals.waiting
        return QueueStatus(in_flight, own.in_hand, own.to_answer, own.stop, own.held_back_by, outage, *waiting)

    # What happens to a run

    def worker_joined(self, worker: str, node: Node, *, isolated: bool = False) -> None:
        self._roster.add(worker, node, isolated=isolated)
        for queue in self.queues:
            queue.limiter.endpoint.unsettle(self._clock())

    def worker_lost(self, worker: str, why: str) -> None:
        self._write_off(worker, "lost")
        for state in self._states.values():
            state.asks = deque(each for each in state.asks if each[0] != worker)
        for sample in self._roster.remove(worker):
            self._samples.fail(
                sample, f"this sample killed or hung its worker each time, also when tried alone ({why})"
            )

    def take(self, worker: str, news: Delivery) -> None:
        now = self._clock()
        if news.record:
            self._outlet.store(news.record)
        for permit, seconds in news.late:
            self._permits[permit].queue.limiter.used_late(self._permits[permit].ticket, seconds)
        for call in news.settled:
            self._settle(call, now)
        for permit in news.returned:
            self._states[self._permits[permit].queue].health.outage.returned(permit, now)
            self._permits.take_back(permit)
        for ask in news.asks:
            self._take_ask(worker, ask)
        self._samples.take(worker, news, self.deferral)

    def go_on_with(self, sample: Sample) -> None:
        """One that the deferral has kept."""
        self._states[sample.queue].in_batches -= 1
        self._roster.queue(sample)

    def tick(self, *, writer_lags: bool = False) -> None:
        """Call it many times a second."""
        now = self._clock()
        elapsed_s, self._ticked_at = now - self._ticked_at, now
        for queue, state in self._states.items():
            self._faults.review(state, now)
            if (limit := "writer" if writer_lags else state.held_back_by) and state.wants_a_permit:
                queue.tally.count_wait(limit, elapsed_s)
        self.lookups.save()

    def stop(self, queues: list[ModelQueue], stop: Stop) -> None:
        self._faults.stop(queues, stop)

    def judge(self, matches: Iterable[Match], count: int, scorer: Scorer) -> None:
        """Call it once the rest is finished. Each match is dealt like a stored answer that lacks a score."""
        self._samples.unscored.go_on_to(matches, count, scorer)

    def go_on_after_matches(self) -> bool:
        """Return whether any model has waited for the money that was kept for them."""
        waiting = [state for state in self._states.values() if state.waits_for_matches]
        for state in waiting:
            state.waits_for_matches = False
        if self.funds.matches:
            self.funds.matches.owed = 0
        return bool(waiting)

    def open_a_round(self) -> bool:
        """Call it once the rest is finished. Return whether that gave any model a sample."""
        if any(each.waits_for_matches for each in self._states.values()) or not self.policy.open_a_round():
            return False
        self.funds.begin_a_round()
        return True

    def end(self) -> None:
        """Write off the calls that are still out. Nothing may be taken in afterwards."""
        for worker in self._roster.held:
            self._write_off(worker, "cancelled")

    # Dealing

    def deal(self) -> None:
        """Queues take turns, and one that is held back never holds up another.

        Trying hundreds after each delivery would cost more than their calls, so all are tried only now and then.
        """
        if not self._roster.workers:
            return
        self._samples.deal_again(self.deferral)
        now, wanting = self._clock(), (state for state in self._states.values() if state.wants_a_permit)
        ready = deque(sorted(wanting, key=lambda state: state.last_permit))
        contested = {state.queue.limiter.endpoint for state in ready if state.asks}
        if full_walk := now >= self._full_walk_at:
            self._full_walk_at = now + _FULL_WALK_S_A_QUEUE * len(self.queues)
        held_back: dict[EndpointLimiter, int] = defaultdict(int)
        while ready:
            endpoint = (own := ready.popleft()).queue.limiter.endpoint
            if not (
                own.asks
                or (own.has_new_work and (full_walk or own.has_settled or held_back[endpoint] < _MOST_HELD_BACK))
            ):
                continue
            own.held_back_by = self._deal_one(own, now, may_stand_by=endpoint not in contested)
            if own.held_back_by is None:
                own.last_permit = self._permits.last_id
                ready.append(own)
            else:
                own.has_settled = False
                held_back[endpoint] += 1

    def _deal_one(self, own: QueueState, now: float, *, may_stand_by: bool) -> str | None:
        """For a queue that wants a permit. Return the kind of limit that holds it back, if any."""
        queue, health = own.queue, own.health
        if not (own.asks or health.is_troubled()):
            return self._start_next(own, now, may_stand_by=may_stand_by)
        if not own.stop and health.holds(now):
            return "outage"
        if not own.has_new_work:
            return self._answer_ask(queue, now)
        if (doubtful := health.wants_a_trial) and self._start_sample(own, self.policy.trial(queue), now) is None:
            return None
        if not own.asks:
            return self._start_next(own, now, may_stand_by=may_stand_by and not (doubtful or health.outage.paused))
        if health.wants_another_sample and self._start_next(own, now, may_stand_by=False) is None:
            health.sample_started()
            return None
        return self._answer_ask(queue, now)

    def _start_next(self, own: QueueState, now: float, *, may_stand_by: bool) -> str | None:
        limit: str | None = "concurrency"
        for choice in self.policy.choices(own.queue, now):
            if (limit := self._start_sample(own, choice, now, may_stand_by)) != "budget":
                break
        return limit

    def _answer_ask(self, queue: ModelQueue, now: float) -> str | None:
        state, limiter, permit = self._states[queue], queue.limiter, None
        worker, ask = state.asks[0]
        node, excused_up_to = self._roster.node_of[worker], state.health.outage.excused_up_to
        sample = None if ask.sample is None else self._roster.held[worker][ask.sample]
        decision = self.deferral.decide(queue, sample, ask) if self.deferral and sample else Decision.LIVE
        if decision is not Decision.LIVE:
            return self._answer_without_a_permit(queue, sample, decision)
        if sample and not state.stop and not self._reach.allows_any(node, queue, now):
            sample.waits_for = queue
        elif not state.stop:
            usable = partial(self._reach.allows, node, now=now) if self._reach.cuts else None
            if (replica := self._affinity.free_replica_for(sample, limiter, now, usable)) is None:
                return "concurrency"
            demand = limiter.meter.estimate(ask.size.prompt_bytes, ask.size.cap)
            if isinstance(at := limiter.earliest(demand, now), str):
                return at
            try:
                if (reserved := self.funds.reserve(queue, ask.size, sample)) is None:
                    return "budget"
                ticket = limiter.take(demand, replica, at)
                permit = self._issue(Issued(queue, sample, worker, ask.size, ticket, reserved), now)
            except OutOfBudgetError:
                state.denied_for_budget = True
        state.asks.popleft()
        moving = permit is None and sample is not None and sample.waits_for is not None
        self._outlet.post(worker, Grant(ask.id, permit, None, excused_up_to, moving))
        return None

    def _answer_without_a_permit(
        self, queue: ModelQueue, sample: Sample | None, decision: Decision | Failure
    ) -> str | None:
        if isinstance(decision, Decision) and decision in WAITS:
            return WAITS[decision]
        state, later = self._states[queue], decision is Decision.LATER
        state.denied_for_budget |= decision is Decision.OUT_OF_BUDGET
        if sample and later:
            sample.waits_for = queue
        worker, ask = state.asks.popleft()
        failure = decision if isinstance(decision, Failure) else None
        self._outlet.post(worker, Grant(ask.id, None, moving=later, failure=failure))
        return None

    def _issue(self, issued: Issued, now: float) -> Permit:
        own, permit = self._states[issued.queue], self._permits.issue(issued)
        issued.ticket.trial = own.health.outage.paused
        if issued.sample and issued.ticket.replica and issued.sample.answer is None:
            self._affinity.placed(issued.sample, issued.ticket.replica)
        own.health.issued(permit, now)
        if self._reach.cuts and issued.ticket.replica:
            self._reach.issued(self._roster.node_of[issued.worker], issued.ticket.replica, now)
        return permit

    def _start_sample(self, own: QueueState, choice: NextSample, now: float, may_stand_by: bool = False) -> str | None:
        """A new sample goes to a worker together with the permit for its opening call, unless it needs none."""
        queue, placement = own.queue, self._samples.placement
        place, slots = queue.backlog.order.locate(choice.step), queue.limiter.concurrency.limit
        size, spare = queue.opening_size(place.suite, place.position), own.in_hand - own.in_batches - slots
        if spare >= _SPARE_SAMPLES + MOST_STANDBYS_A_SLOT * slots or spare >= _SPARE_BYTES // (size.prompt_bytes + 1):
            return "workers"
        if not self._samples.bulk.admits(queue, len(self._roster.workers)):
            return "workers"
        if (room := placement.demand_of(queue, place)) and placement.must_wait(queue, room):
            for preparer, order in placement.to_prepare(queue):
                self._outlet.post(preparer, order)
            return "workers"
        if found := self.lookups.take(queue, place):
            self.funds.skip(queue, choice.step)
            sample = self._samples.begin(queue, choice.step)
            sample.replies, sample.reused, sample.is_typical = *found, False
            self._samples.place(sample)
            return None
        if self.deferral and self.deferral.holds_back(queue):
            return "batch"
        if queue.model.batch or room:
            return self._start_without_a_permit(queue, choice, size)
        return self._start_with_a_permit(queue, choice, size, now, may_stand_by)

    def _start_with_a_permit(
        self, queue: ModelQueue, choice: NextSample, size: CallSize, now: float, may_stand_by: bool
    ) -> str | None:
        limiter, roster = queue.limiter, self._roster
        if self.policy.is_warming(queue, now):
            return "concurrency"
        if replica := choice.replica or limiter.free_replica(now):
            suits = partial(self._reach.allows, replica=replica, now=now) if self._reach.cuts else None
            worker: str | None = roster.least_busy(suits)
        else:
            worker = self._permits.short_of_standbys(queue, roster.workers, now) if may_stand_by else None
        if worker is None:
            return "concurrency"
        demand = limiter.meter.estimate(size.prompt_bytes, size.cap)
        if isinstance(at := limiter.earliest(demand, now), str):
            return at
        if not isinstance(funded := self._take_funded(queue, choice, size), tuple):
            return funded
        sample, reserved = funded
        ticket = limiter.take(demand, replica, at)
        self._samples.assign(sample, worker, self._issue(Issued(queue, sample, worker, size, ticket, reserved), now))
        self.policy.started(sample, now)
        return None

    def _start_without_a_permit(self, queue: ModelQueue, choice: NextSample, size: CallSize) -> str | None:
        """The money for its opening call is earmarked, like that for its later ones."""
        if not isinstance(funded := self._take_funded(queue, choice, size), tuple):
            return funded
        sample, reserved = funded
        self.funds.settle(queue, sample, reserved, ZERO, answered=False)
        self._samples.place(sample)
        return None

    def _take_funded(
        self, queue: ModelQueue, choice: NextSample, size: CallSize
    ) -> tuple[Sample, Reservation] | str | None:
        """The sample with its opening call's money; else what holds the queue back, or None if it has stopped."""
        try:
            money = self.funds.reserve_opening(queue, choice, size)
        except OutOfBudgetError:
            return "budget" if choice.is_a_trial else self._stop_at_the_budget(queue)
        except MatchesFirstError:
            # Another managed model may be waiting for this one's hardware, and would hold the matches up for good.
            for each in (each for each in self.queues if each is queue or (each.model.weights and queue.model.weights)):
                self._states[each].waits_for_matches = True
            return "budget"
        if money is None:
            return "budget"
        sample = self._samples.begin(queue, choice.step)
        reserved, sample.earmarks = money
        return sample, reserved

    def _stop_at_the_budget(self, queue: ModelQueue) -> str | None:
        """Not before the samples in hand have had their turn, since the money that is left may still finish them."""
        level = self.funds.in_step_with(queue)
        if any(self._states[each].unanswered for each in level):
            return "budget"
        self.stop(level, self._budget_stop)
        return None

    # Taking in

    def _take_ask(self, worker: str, ask: Ask) -> None:
        if ask.refused_under:
            self._states[self.queues[ask.queue]].health.refusals.hold(ask.refused_under, worker, ask.id)
        elif reply := self.lookups.cached(ask.cache_key):
            self._outlet.post(worker, Grant(ask.id, None, reply))
        elif ask.urgent:
            self._states[self.queues[ask.queue]].asks.appendleft((worker, ask))
        else:
            self._states[self.queues[ask.queue]].asks.append((worker, ask))

    def _settle(self, call: Settled, now: float) -> None:
        queue = (issued := self._permits[call.permit]).queue
        queue.tally.count_call(call)
        self._states[queue].has_settled = True
        self.policy.settled(issued.sample)
        self._faults.settle(call, issued, now)
        if self.deferral and not (call.failure or call.may_be_a_ban):
            self.deferral.answered(queue)
        if call.for_the_cache:
            self.lookups.keep(*call.for_the_cache)

    def _write_off(self, worker: str, outcome: str) -> None:
        if rows := self._permits.write_off(worker, outcome, self._sitting, self._clock()):
            self._outlet.store(pack(calls=rows))
