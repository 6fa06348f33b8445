"""All the limits of one endpoint, and of each model on it, behind one question: may this call start?"""

import math
from collections.abc import Callable
from typing import Literal

import msgspec

from evaluator.engine.schedule.limits.concurrency import Concurrency
from evaluator.engine.schedule.limits.pacer import LOOKAHEAD_S
from evaluator.engine.schedule.limits.quota import Debit, Quota, QuotaUse, TokenMeter
from evaluator.engine.schedule.limits.replicas import Replica, Replicas
from evaluator.engine.schedule.limits.residents import Residents
from evaluator.engine.schedule.limits.throttle import Send, Throttle
from evaluator.job.schema import Limits
from evaluator.records.call import Allowance, Failure, Fault

_UNSETTLED_S = 0.3


class Ticket(msgspec.Struct):
    """What one call holds."""

    replica: Replica | None
    """None while it stands by for another call's slot."""
    began_at: float
    demand: QuotaUse
    debits: list[Debit]
    send: Send
    trial: bool = False
    """It is made in an outage, so it says nothing about how many calls the server can take."""


def _quota(limits: Limits, *, upfront: bool) -> Quota:
    return Quota(Allowance(*(getattr(limits, f"{kind}_per_minute") for kind in QuotaUse._fields)), upfront=upfront)


class EndpointLimiter:
    """An endpoint."""

    def __init__(self, limits: Limits, slots: int | None, *, upfront: bool) -> None:
        self.upfront = upfront
        self.limit = limits.concurrency or slots
        self.open = 0
        self.replicas = Replicas()
        self.residents: Residents | None = None
        self.quota = _quota(limits, upfront=upfront)
        self.throttle = Throttle()
        self.settled_at = 0.0
        """Until then every freed slot comes back here, to be dealt afresh among replicas and workers."""

    def unsettle(self, now: float) -> None:
        self.settled_at = now + _UNSETTLED_S


class ModelLimiter:
    """One model id on an endpoint. Providers count by model, so what is learnt from them is kept here."""

    def __init__(self, endpoint: EndpointLimiter, limits: Limits) -> None:
        self.endpoint = endpoint
        self.open = 0
        self.meter = TokenMeter(endpoint.upfront)
        self._quota = _quota(limits, upfront=endpoint.upfront)
        shares_a_quota = endpoint.quota.declared and not self._quota.declared
        self.throttle = endpoint.throttle if shares_a_quota else Throttle()
        self.throttle.rate_is_known = declared = bool(endpoint.quota.declared or self._quota.declared)
        self._most_open = limits.concurrency
        self.concurrency = Concurrency(
            min(filter(None, [limits.concurrency, endpoint.limit]), default=None), paced=declared
        )
        self._announced: Allowance | None = None
        self._trusted = endpoint.quota.declared | self._quota.declared

    def allow(self, slots: int) -> None:
        """For a managed model, whose servers come and go."""
        if slots != self.endpoint.limit:
            self.endpoint.limit = slots
            self.concurrency = Concurrency(min(slots, self._most_open or slots), paced=self.paced)

    @property
    def paced(self) -> bool:
        return self.throttle.paces()

    @property
    def may_start_at_once(self) -> int:
        return 1 if self.throttle.paces() else self.concurrency.limit - self.open

    def free_replica(self, now: float, usable: Callable[[Replica], bool] | None = None) -> Replica | None:
        endpoint = self.endpoint
        if self.open >= self.concurrency.limit or (endpoint.limit is not None and endpoint.open >= endpoint.limit):
            self._keep_loaded(now)
            return None
        if endpoint.residents and not endpoint.residents.admits(self, now):
            return None
        return endpoint.replicas.choose(now, usable)

    def earliest(self, demand: QuotaUse, now: float) -> float | Literal["throttled", "rate"]:
        """When the call may start, if that is soon enough for a permit; otherwise what holds it back."""
        if (at := self.throttle.earliest(now)) > now + LOOKAHEAD_S:
            return "throttled" if at == math.inf else "rate"
        for quota in (self.endpoint.quota, self._quota):
            if not quota.pacers:
                continue
            if (room_at := quota.earliest(demand, now)) is None:
                return "rate"
            at = max(at, room_at)
        return at

    def take(self, demand: QuotaUse, replica: Replica | None, at: float) -> Ticket:
        if replica:
            self._occupy(replica, 1)
            self.endpoint.replicas.rotate()
        debits = self.endpoint.quota.charge(demand, at) + self._quota.charge(demand, at)
        return Ticket(replica, at, demand, debits, self.throttle.sent(at))

    def used_late(self, ticket: Ticket, seconds: float) -> None:
        for debit in ticket.debits:
            debit.charge.at += seconds

    def withdraw(self, ticket: Ticket) -> None:
        """The call was never sent."""
        self.throttle.withdrawn(ticket.send)
        self._correct(ticket, QuotaUse(0, 0, 0, 0))
        self.vacate(ticket)

    def vacate(self, ticket: Ticket) -> None:
        if ticket.replica:
            self._occupy(ticket.replica, -1)

    def succeeded(self, ticket: Ticket, used: QuotaUse, successor: Ticket | None, now: float) -> bool:
        """Return whether this brings its replica back."""
        assert ticket.replica
        self._keep_loaded(now)
        self.throttle.accepted(ticket.send)
        if ticket.debits:
            self._correct(ticket, used)
        for debit in ticket.debits:
            debit.pacer.answered(debit.charge, now)
        self._observe(ticket, now, overloaded=False)
        if successor:
            successor.replica, successor.began_at = ticket.replica, now
        else:
            self.vacate(ticket)
        if rejoined := self.endpoint.replicas.succeeded(ticket.replica):
            self.endpoint.unsettle(now)
        return rejoined

    def failed(self, ticket: Ticket, failure: Failure, now: float, *, nodes_fault: bool = False) -> bool:
        """Return whether permits that are out but unused should be called back."""
        assert ticket.replica
        fault, recall = failure.fault, False
        self._correct(ticket, self.meter.failed(ticket.demand))
        if fault is Fault.THROTTLED:
            recall = self.throttle.refused(ticket.send, failure.retry_after_s, now)
            self._distrust_declared_limits(now)
        else:
            self.throttle.withdrawn(ticket.send)
        if fault in (Fault.UNREACHABLE, Fault.TRANSIENT, Fault.TIMEOUT, Fault.OVERLOADED) and not nodes_fault:
            recall = self.endpoint.replicas.failed(ticket.replica, now, unreachable=fault is Fault.UNREACHABLE)
        if fault is Fault.OVERLOADED and not ticket.trial:
            self._observe(ticket, now, overloaded=True)
        self.vacate(ticket)
        if recall:
            self.endpoint.unsettle(now)
        return recall

    def announced(self, allowance: Allowance) -> bool:
        """Take the limits in a reply's headers. Return whether pacing has just begun."""
        if allowance == self._announced or not any(msgspec.structs.astuple(allowance)):
            return False
        was_known = self.throttle.rate_is_known
        self._announced = allowance
        self._quota.adopt(allowance, but_for=self._trusted)
        self.throttle.rate_is_known = True
        self.concurrency.leave_to_pacing()
        return not was_known

    def _distrust_declared_limits(self, now: float) -> None:
        self._trusted = frozenset()
        if self._announced:
            self._quota.adopt(self._announced)
        self.endpoint.quota.refused(now)
        self._quota.refused(now)

    def _observe(self, ticket: Ticket, now: float, *, overloaded: bool) -> None:
        if self.concurrency.observe(ticket.began_at, now, self.open, overloaded=overloaded):
            self.endpoint.unsettle(now)

    def _correct(self, ticket: Ticket, used: QuotaUse) -> None:
        for debit in ticket.debits:
            if used[debit.kind] != debit.charge.amount:
                debit.pacer.correct(debit.charge, used[debit.kind])

    def _keep_loaded(self, now: float) -> None:
        if self.endpoint.residents:
            self.endpoint.residents.keep(self, now)

    def _occupy(self, replica: Replica, change: int) -> None:
        if residents := self.endpoint.residents:
            (residents.started if change > 0 else residents.ended)(self)
        replica.open += change
        self.open += change
        self.endpoint.open += change
