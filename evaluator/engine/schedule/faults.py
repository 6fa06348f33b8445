"""Acts on how calls end: it calls permits back, sets replicas and nodes aside, and stops models."""

import logging
from functools import partial

from evaluator.engine.plan.stops import stop_for
from evaluator.engine.schedule.funds import Funds
from evaluator.engine.schedule.permits import Issued, PermitBook
from evaluator.engine.schedule.queues import ModelQueue
from evaluator.engine.schedule.reach import Reach
from evaluator.engine.schedule.refusals import BAN
from evaluator.engine.schedule.roster import Roster
from evaluator.engine.schedule.state import Outlet, QueueState, States
from evaluator.engine.worker.messages import Grant, Recall, Settled
from evaluator.records.call import Failure, Fault
from evaluator.records.location import public_location
from evaluator.records.notices import Stop

log = logging.getLogger("evaluator")


class FaultHandler:
    def __init__(
        self, states: States, permits: PermitBook, funds: Funds, roster: Roster, reach: Reach, outlet: Outlet
    ) -> None:
        self._states, self._permits, self._funds = states, permits, funds
        self._roster, self._reach, self._outlet = roster, reach, outlet

    def stop(self, queues: list[ModelQueue], stop: Stop) -> None:
        """Calls in flight may finish, but no more start. A model stops with a role that it needs."""
        stopped = {queue.model for queue in queues}
        queues = [*queues, *(queue for queue in self._states if queue.roles & stopped and queue not in queues)]
        needed = [queue for queue in queues if self._states[queue].to_answer or queue.model.role != "generation"]
        if going := [queue for queue in needed if not self._states[queue].stop]:
            log.error("%s", stop.message)
        for queue in going:
            self._states[queue].stop, self._states[queue].held_back_by = stop, None
            self._funds.retire(queue)
        self._recall(going)

    def settle(self, call: Settled, issued: Issued, now: float) -> None:
        queue, replica = issued.queue, issued.ticket.replica
        assert replica
        if call.allowance and queue.limiter.announced(call.allowance):
            self._recall(self._sharing(queue))
        node, nodes_fault = self._roster.node_of[issued.worker], False
        if call.failure and call.failure.fault is Fault.UNREACHABLE:
            nodes_fault = not self._reach.failed(node, replica, call.failure.message, self._permits.last_id, now)
        changed = self._permits.settle(call, now, nodes_fault=nodes_fault)
        if call.failure:
            if changed:
                self._recall(self._sharing(queue))
            if changed and call.failure.fault is not Fault.THROTTLED:
                log.warning("%s is set aside (%s)", public_location(replica.url), call.failure.message)
            self._note_failure(queue, call, call.failure, now)
            return
        if changed:
            log.info("%s answers again", public_location(replica.url))
        if self._reach.cuts:
            self._reach.answered(node, replica, call.permit, rejoined=changed)
        self._states[queue].health.answered(call.permit, now, may_be_a_ban=call.may_be_a_ban)

    def review(self, state: QueueState, now: float) -> None:
        """For what only the passing of time shows."""
        health, busy = state.health, self._permits.in_flight(state.queue) > 0
        if not state.stop and (stop := health.review(now, calls_are_open=busy, has_work=state.wants_a_permit)):
            self.stop([state.queue], stop)
        if health.refusals.pending:
            self._weigh_refusals(state, now, calls_are_open=busy)

    def _note_failure(self, queue: ModelQueue, call: Settled, failure: Failure, now: float) -> None:
        if self._states[queue].health.failed(call, self._permits.last_id, partial(self._permits.open_at, queue), now):
            self._recall([queue])
        if failure.guessed:
            return
        if failure.fault is Fault.BAD_MODEL or failure.daily:
            self.stop([each for each in self._states if each.limiter is queue.limiter], stop_for(queue.model, failure))
        elif failure.fault in (Fault.BAD_KEY, Fault.NO_CREDIT):
            self.stop(self._sharing(queue), stop_for(queue.model, failure))

    def _weigh_refusals(self, state: QueueState, now: float, *, calls_are_open: bool) -> None:
        refusals = state.health.refusals
        has_work = not state.stop and (state.wants_a_permit or state.unanswered > refusals.waiting)
        if refusals.shows_a_ban(now, calls_are_open=calls_are_open, has_work=has_work):
            self.stop([state.queue], stop_for(state.queue.model, BAN))
            has_work = False
        for worker, ask, failure in refusals.verdicts(now, calls_are_open=calls_are_open, has_work=has_work):
            if worker in self._roster.held:
                self._outlet.post(worker, Grant(ask, None, failure=failure))

    def _sharing(self, queue: ModelQueue) -> list[ModelQueue]:
        return [other for other in self._states if other.limiter.endpoint is queue.limiter.endpoint]

    def _recall(self, queues: list[ModelQueue]) -> None:
        for queue in queues:
            for worker in self._permits.holders(queue):
                self._outlet.post(worker, Recall(queue.number, self._permits.last_id))
