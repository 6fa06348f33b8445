"""Turns a batch's results into rows and replies, billed as a live call's would be but at the batch rate."""

from collections.abc import Iterator
from decimal import Decimal
from typing import IO, NamedTuple

from msgspec.structs import replace

from evaluator.engine.batches.drafts import line_id
from evaluator.engine.schedule.queues import ModelQueue
from evaluator.engine.schedule.refusals import BAN, suggests_a_ban
from evaluator.engine.worker.attempts import bill
from evaluator.engine.worker.messages import Settled, StoredReply
from evaluator.engine.worker.rows import add_outcome, call_row, reply_row
from evaluator.providers.batches.base import BatchApi, NotRun, Result, VendorBatch
from evaluator.providers.prices.tariffs import BATCH_TIER
from evaluator.providers.wire.faults import unreadable
from evaluator.providers.wire.untrusted import Json, as_object, as_text, parse_json
from evaluator.records.call import Caveat, Failure, Fault, Reply, Request
from evaluator.records.location import public_location
from evaluator.records.tables import Row
from evaluator.store.batches import Batch, Line

_USUAL_ATTEMPTS = 4
"""Each may take a day."""
_WORTH_RETRYING = (Fault.TRANSIENT, Fault.OVERLOADED, Fault.TIMEOUT, Fault.THROTTLED)


class Collected(NamedTuple):
    call: Row
    reply: Row | None
    settled: Settled
    outcome: StoredReply | Failure | None
    """None if the request is to be made again."""

    @property
    def spent(self) -> Decimal:
        return (self.settled.cost or 0) + self.settled.unconfirmed


def result_lines(file: IO[bytes], batch: Batch) -> Iterator[tuple[Line, Json]]:
    """Each of our lines that has a result, once."""
    ours = {line_id(batch, number): line for number, line in enumerate(batch.lines)}
    file.seek(0)
    for content in file:
        result = as_object(parse_json(content))
        if line := ours.pop(as_text(result.get("custom_id")), None):
            yield line, result


def ends_in_a_ban(api: BatchApi, file: IO[bytes], batch: Batch) -> bool:
    """Results do not say when their lines ran, so the order in which they were sent stands in for that."""
    last_answered, refused = 0, []
    for line, written in result_lines(file, batch):
        if isinstance(result := api.read_result(written), Reply) and result.may_be_a_ban:
            refused.append(line.call_id)
        elif isinstance(result, Reply):
            last_answered = max(last_answered, line.call_id)
    return suggests_a_ban(sum(each > last_answered for each in refused), after_an_answer=last_answered > 0)


def for_a_missing_line(remote: VendorBatch | None, *, whole: bool) -> Result:
    """`whole` says that every result which the vendor counts has been read."""
    if remote and whole and (remote.cancelled or remote.expired):
        return NotRun.CANCELLED if remote.cancelled else NotRun.EXPIRED
    return unreadable("the batch has no result for this request")


class Collector:
    """For one batch."""

    def __init__(self, queue: ModelQueue, api: BatchApi, batch: Batch, sitting: int, ended_at: float) -> None:
        self._model, self._api, self._batch, self._sitting = queue.model, api, batch, sitting
        self._sent_at = batch.sent_at or ended_at
        self._waited_s = max(ended_at - self._sent_at, 0)
        self._url = public_location(queue.model.endpoint.urls[0])
        settings = queue.model.endpoint.settings
        self._most_attempts = settings.retries + 1 if "retries" in settings.model_fields_set else _USUAL_ATTEMPTS

    def collect(self, line: Line, result: Result, *, banned: bool = False) -> Collected:
        outcome, tariff, at = self._checked(line, result), self._model.tariff, self._sent_at
        cost, unconfirmed = bill(tariff, outcome, line.reserved_usd, at, BATCH_TIER)
        call = call_row(line.sample, self._model.role, self._sitting, 0, at, unconfirmed)
        add_outcome(call, outcome, tariff, cost, at)
        call |= {"call_id": line.call_id, "attempt": line.attempt, "url": self._url, "batch": self._batch.id}
        if result is NotRun.CANCELLED:
            call["outcome"] = "cancelled"
        settled = Settled(0, line.attempt, call["outcome"], self._waited_s, outcome.usage, cost, unconfirmed)
        settled.failure = outcome if isinstance(outcome, Failure) else None
        if isinstance(outcome, Failure):
            again = outcome.fault in _WORTH_RETRYING and line.attempt < self._most_attempts
            return Collected(call, None, settled, None if again or result is NotRun.CANCELLED else outcome)
        if banned and outcome.may_be_a_ban:
            return Collected(call, None, settled, BAN)
        if cost is not None and (live := tariff.cost_of(replace(outcome, service_tier=None), at)) is not None:
            call["batch_saved_usd"] = live - cost
        stored = StoredReply(outcome, cost, self._url, fresh=True)
        return Collected(call, reply_row(line.sample, line.call_id, line.request, stored), settled, stored)

    def _checked(self, line: Line, result: Result) -> Reply | Failure:
        if isinstance(result, NotRun):
            how = "expired" if result is NotRun.EXPIRED else "was cancelled"
            return Failure(Fault.TRANSIENT, f"the batch {how} before this request was run")
        request = Request(self._model.wire_model, [], {"max_tokens": line.cap}, retry_blank=line.retry_blank)
        outcome = self._api.provider.checked(result, request, line.size)
        if isinstance(outcome, Reply):
            outcome.service_tier = BATCH_TIER  # OpenAI's replies do not say so
            outcome.caveats += [Caveat.LEFT_OUT.about(name) for name in line.left_out]
        return self._api.provider.scrubber.outcome(outcome)
