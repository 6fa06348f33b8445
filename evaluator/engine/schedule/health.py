"""What one model's failures mean for its next call: go on, try another case first, wait, or give up."""

from collections.abc import Callable

from evaluator.engine.plan.stops import stop_for
from evaluator.engine.schedule.outages import OutageWatch
from evaluator.engine.schedule.queues import ModelQueue
from evaluator.engine.schedule.refusals import RefusalWatch
from evaluator.engine.schedule.rejections import RejectionWatch
from evaluator.engine.worker.messages import Permit, Settled
from evaluator.records.call import Fault
from evaluator.records.notices import Stop


class Health:
    def __init__(self, queue: ModelQueue, outage: OutageWatch) -> None:
        self.outage, self.refusals = outage, RefusalWatch()
        self.suspected: Stop | None = None
        """What a bare status suggests, for as long as no call has been answered."""
        self._queue, self._rejections = queue, RejectionWatch()
        self._has_answered = self._retry_was_throttled = False

    def is_troubled(self) -> bool:
        """Unless it is, it neither holds a call back nor wants a trial."""
        return self.outage.paused or self._rejections.suspect is not None or bool(self.refusals.series)

    @property
    def wants_a_trial(self) -> bool:
        """The cause may be a stretch of bad cases, so the next should come from elsewhere in the backlog."""
        return self.outage.wants_a_trial or self._rejections.wants_a_trial or self.refusals.wants_a_trial

    @property
    def wants_another_sample(self) -> bool:
        """Only other samples can show whose fault a failure is, so for now they go before its retry."""
        return self._retry_was_throttled or self.outage.wants_another_sample

    def holds(self, now: float) -> bool:
        return self.outage.holds(now) or self._rejections.holds or self.refusals.holds

    def sample_started(self) -> None:
        self._retry_was_throttled = False

    def issued(self, permit: Permit, now: float) -> None:
        if self.is_troubled():
            self.outage.issued(permit.id, now)
            self.refusals.issued()
            permit.last_chance = self._rejections.issued(permit.id)

    def answered(self, permit: int, now: float, *, may_be_a_ban: bool = False) -> None:
        if may_be_a_ban:
            self.refusals.refused(permit, now)
        else:
            self.refusals.answered(permit)
        self._has_answered, self.suspected = True, None
        self.outage.answered(permit, now)
        self._rejections.answered(permit)

    def failed(self, call: Settled, last_permit: int, open_permits: Callable[[], list[int]], now: float) -> bool:
        """Return whether this begins a pause."""
        failure = call.failure
        assert failure
        if (failure.fault is Fault.REJECTED and not failure.too_long) or failure.guessed:
            self._rejections.rejected(failure, call.permit, last_permit)
        if failure.guessed and not self._has_answered:
            self.suspected = stop_for(self._queue.model, failure)
        if failure.fault is Fault.THROTTLED and call.attempt > 1:
            self._retry_was_throttled = True
        return self.outage.failed(call, last_permit, open_permits, now)

    def review(self, now: float, *, calls_are_open: bool, has_work: bool) -> Stop | None:
        """Why to give up, once it has come to that."""
        if not calls_are_open:
            self._rejections.weigh_trials()
        failure = self.outage.hopeless(now) if calls_are_open or has_work else None
        return stop_for(self._queue.model, failure) if failure else None
