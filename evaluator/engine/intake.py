"""Takes in what workers deliver: rows go to the journal, and each call's end goes to the limits and the bill."""

import logging
import time
from collections.abc import Callable

from evaluator.engine.dispatcher import Dispatcher
from evaluator.engine.lanes import Issued, Lane, Lease
from evaluator.engine.plan import Plan
from evaluator.engine.preflight import stop_reason
from evaluator.metrics.verdicts import failed
from evaluator.records.call import Failure, Fault
from evaluator.records.location import public_location
from evaluator.records.tables import ZERO, pack
from evaluator.store.journal import Journal
from evaluator.worker.messages import Settled, decode_delivery
from evaluator.worker.rows import call_row, sample_row, score_row

_FAILURES_OF_AN_OUTAGE = 50

log = logging.getLogger("evaluator")


class Intake:
    """The pool's listener."""

    def __init__(
        self, plan: Plan, sitting: int, dispatcher: Dispatcher, journal: Journal, after_news: Callable[[], None]
    ) -> None:
        self.failure: Exception | None = None
        self.halted: set[str] = set()
        self.closed = False
        """Set once the calls still out have been written off, after which nothing may be added."""
        self.workers_lost = 0
        self._plan, self._sitting, self._journal, self._after_news = plan, sitting, journal, after_news
        self._dispatcher, self._crew, self._funding = dispatcher, dispatcher.crew, dispatcher.funding

    def joined(self, worker: str, seat: int) -> None:
        self._crew.joined(worker, seat)
        self._after_news()

    def failed(self, error: Exception) -> None:
        self.failure = self.failure or error

    def delivered(self, worker: str, message: bytes) -> None:
        if self.closed:
            return
        news, now = decode_delivery(message), time.monotonic()
        issued, held = self._dispatcher.issued, self._crew.leases.held[worker]
        if news.record:
            self._journal.append(news.record)
        for permit, seconds in news.late:
            issued[permit].lease.lane.channel.used_late(issued[permit].ticket, seconds)
        for call in news.settled:
            self._settle(self._take_back(call.permit), call, now)
        for permit in news.returned:
            unused = self._take_back(permit)
            unused.lease.lane.channel.withdraw(unused.ticket)
            self._funding.settle(unused, ZERO, answered=False)
        for key in news.asks:
            held[key].lane.asks.append(held[key])
        for ask in news.judge_asks:
            self._dispatcher.ask_judge(held[ask.key], ask)
        for key, status in news.answered:
            self._count_answer(held[key], status, news.record)
        for key, score in news.finished:
            self._finish(held.pop(key), score)
        if news.halted:
            self.halted.add(worker)
        self._after_news()

    def lost(self, worker: str, why: str) -> None:
        if self.closed:
            return
        self.workers_lost += 1
        self.write_off(worker, "lost")
        if self._crew.pool.replacing:
            log.warning("%s was lost (%s); its work goes to another", worker, why)
        for lease in self._crew.lose(worker):
            self._condemn(lease, f"this sample killed or hung its worker each time, also when tried alone ({why})")

    def write_off(self, worker: str, outcome: str) -> None:
        """Its permits are void. Each may have been used and billed, so each gets a row and stays unconfirmed."""
        rows = []
        for permit in [permit for permit, issued in self._dispatcher.issued.items() if issued.worker == worker]:
            issued = self._take_back(permit)
            lane, ticket = issued.lease.lane, issued.ticket
            lane.channel.vacate(ticket)
            self._funding.settle(issued, issued.reserved, answered=False)
            lane.tally.calls[outcome] += 1
            lane.tally.unconfirmed += issued.reserved
            started_at = time.time() - (time.monotonic() - ticket.began_at)
            role = "judge" if issued.lease.owner else "generation"
            row = call_row(self._crew.identify(issued.lease), role, self._sitting, permit, started_at, issued.reserved)
            url = ticket.replica and public_location(ticket.replica.url)
            rows.append(row | {"worker": worker, "url": url, "outcome": outcome, "cost_usd": ZERO})
        if rows:
            self._journal.append(pack([], [], rows))

    def stop_hopeless_lanes(self, now: float) -> None:
        for lane in self._dispatcher.lanes:
            if lane.stopped or not lane.last_failure:
                continue
            patience = lane.model.endpoint.settings.patience_s
            failing_for = now - (lane.failing_since or now) if lane.failures_in_a_row >= _FAILURES_OF_AN_OUTAGE else 0
            down_for = 0 if lane.model.weights else lane.channel.gate.replicas.all_down_for(now)
            if lane.channel.throttle.gave_up or max(failing_for, down_for) > patience:
                self._dispatcher.stop([lane], stop_reason(lane.model, lane.last_failure))

    def _take_back(self, permit: int) -> Issued:
        issued = self._dispatcher.issued.pop(permit)
        lane = issued.lease.lane
        (lane.running if issued.ticket.replica else lane.standing_by)[issued.worker] -= 1
        return issued

    def _settle(self, issued: Issued, call: Settled, now: float) -> None:
        lane = issued.lease.lane
        lane.tally.count_call(call)
        self._funding.settle(issued, (call.cost or ZERO) + call.unconfirmed, answered=call.failure is None)
        if call.allowance and lane.channel.announced(call.allowance):
            self._dispatcher.recall(self._sharing(lane))
        if call.failure:
            self._note_failure(issued, call.failure, now)
        else:
            self._note_success(issued, call, now)

    def _note_success(self, issued: Issued, call: Settled, now: float) -> None:
        lease, ticket = issued.lease, issued.ticket
        lane, used, successor = lease.lane, ticket.demand, None
        if call.usage and ticket.debits:
            worst = self._funding.worst[lane.number][lease.suite]
            used = lane.channel.meter.actual(lease.prompt_bytes + worst.schema_bytes, worst.cap, call.usage)
        if call.successor is not None:
            successor = self._dispatcher.issued[call.successor].ticket
            lane.standing_by[issued.worker] -= 1
            lane.running[issued.worker] += 1
        if lane.channel.succeeded(ticket, used, successor, now) and ticket.replica:
            log.info("%s answers again", public_location(ticket.replica.url))
        lane.latency_s = min(lane.latency_s, 10 * call.latency_s) * 0.9 + call.latency_s * 0.1
        lane.failing_since, lane.failures_in_a_row = None, 0
        if call.reply and lease.cache_key and self._dispatcher.cache:
            self._dispatcher.cache.put(lease.cache_key, call.reply)

    def _note_failure(self, issued: Issued, failure: Failure, now: float) -> None:
        lane, replica = issued.lease.lane, issued.ticket.replica
        lane.last_failure = failure
        if lane.channel.failed(issued.ticket, failure, now):
            self._dispatcher.recall(self._sharing(lane))
            if replica and failure.fault is not Fault.THROTTLED:
                log.warning("%s is set aside (%s)", public_location(replica.url), failure.message)
        if failure.fault in (Fault.BAD_KEY, Fault.NO_CREDIT):
            self._dispatcher.stop(self._sharing(lane), stop_reason(lane.model, failure))
        elif failure.fault is Fault.BAD_MODEL:
            same_model = [other for other in self._dispatcher.lanes if other.channel is lane.channel]
            self._dispatcher.stop(same_model, stop_reason(lane.model, failure))
        elif failure.fault in (Fault.TRANSIENT, Fault.OVERLOADED, Fault.TIMEOUT):
            lane.failing_since = lane.failing_since or now
            lane.failures_in_a_row += 1

    def _sharing(self, lane: Lane) -> list[Lane]:
        return [other for other in self._dispatcher.lanes if other.channel.gate is lane.channel.gate]

    def _count_answer(self, lease: Lease, status: str, record: bytes) -> None:
        lease.answer = record
        lease.lane.unanswered -= 1
        tally = lease.lane.tally.suites[lease.suite]
        tally.done += 1
        tally.statuses[status] += 1
        lease.lane.note_progress()

    def _finish(self, lease: Lease, score: float | None) -> None:
        if score is not None:
            tally = lease.lane.tally.suites[lease.suite]
            tally.scored += 1
            tally.score_sum += score
        if lease.earmark or lease.for_judge:
            self._funding.release(lease)
        self._crew.finish(lease)

    def _condemn(self, lease: Lease, why: str) -> None:
        """An answer that was stored stays, and only its scores fail."""
        suite, identity = self._plan.suites[lease.suite], self._crew.identify(lease)
        if (stored := self._crew.stored_answer(lease)) is None:
            case = suite.case(lease.position, lease.repeat)
            record = pack([sample_row(identity, case, suite.suite.messages(case), why)], [], [])
            self._count_answer(lease, "error", record)
        else:
            lacking = [each for each in suite.scorers if each.metric.name not in stored.scored]
            record = pack([], [score_row(identity, each.metric.name, each.config, failed(why)) for each in lacking], [])
        self._journal.append(record)
        self._finish(lease, None)
