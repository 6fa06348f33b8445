"""One request's attempts: a permit for each, retries by the class of the fault, and a row in `calls` for each."""

import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import aiohttp
import msgspec
import tenacity

from evaluator.engine.worker.media import InDriver, MediaSource, OnNode
from evaluator.engine.worker.messages import Permit, Route, Settled, Wanted
from evaluator.engine.worker.outbox import Outbox
from evaluator.engine.worker.oversized import Admissions, Throttled
from evaluator.engine.worker.permits import Permits
from evaluator.engine.worker.rows import add_outcome, call_row
from evaluator.providers.prices.tariffs import Tariff
from evaluator.providers.registry import create_provider
from evaluator.records.call import Allowance, Failure, Fault, Reply, Request
from evaluator.records.location import public_location
from evaluator.records.media import inlined, names_in
from evaluator.records.message import Message
from evaluator.records.tables import ZERO, Row

_NOT_THE_SAMPLES_FAULT = (Fault.THROTTLED, Fault.UNREACHABLE, Fault.ADJUSTED)
_WORTH_RETRYING = (Fault.TRANSIENT, Fault.OVERLOADED, Fault.TIMEOUT)
_MOST_TIMEOUTS = 3
_FIRST_WAIT_S = 0.25
_LONGEST_WAIT_S = 4.0
_LONGEST_RETRY_AFTER_S = 120.0


_NEGLIGIBLE = 1e-7
_RECOVERIES_TO_GO_BY = 5
_MOST_ATTEMPTS = 100


@dataclass(slots=True)
class Flakiness:
    """It goes by requests that were answered in the end, so those that can never be answered do not raise it."""

    _answered: int = 0
    _recovered: int = 0

    def answered_after(self, failures: int) -> None:
        self._answered += 1
        if failures:
            self._recovered += 1

    def attempts(self, usual: int) -> int:
        if self._recovered < _RECOVERIES_TO_GO_BY:
            return usual
        needed = math.log(_NEGLIGIBLE) / math.log(self._recovered / (self._answered + 1))
        return max(usual, min(math.ceil(needed), _MOST_ATTEMPTS))


class Attempts(msgspec.Struct):
    """A request, and how it has fared so far."""

    sample: int | None
    queue: int
    identity: Row
    request: Request
    permit: Permit | None = None
    wanted: Wanted | None = None
    """Set if it may go in a batch."""
    cache_key: bytes | None = None
    may_reuse: bool = True
    outcome: Reply | Failure | None = None
    from_cache: bool = False
    denied: bool = False
    """The driver allows no further attempt."""
    moving: bool = False
    last_permit: int = 0
    call_id: int = 0
    url: str | None = None
    cost: Decimal | None = None
    latency_s: float = 0
    """Of the last."""
    made: int = 0
    counted: int = 0
    timeouts: int = 0
    throttled: Throttled | None = None
    inlined: list[Message] | Failure | None = None
    """The request's messages with their attachments' contents, for the attempt that is about to start."""


class Caller:
    """One for each worker."""

    def __init__(
        self,
        name: str,
        sitting: int,
        routes: list[Route],
        http: aiohttp.ClientSession,
        media: Callable[[str], bytes] | str = "",
    ) -> None:
        """`media` is as in Setup."""
        self.routes = routes
        self.outbox = Outbox()
        self.media: MediaSource = OnNode(media, self.outbox) if isinstance(media, str) else InDriver(media)
        self.permits = Permits(self.outbox, len(routes))
        self._name, self._sitting, self._http = name, sitting, http
        self.providers = [create_provider(route.connection) for route in routes]
        self._faults, self._timeouts = [Flakiness() for _ in routes], [Flakiness() for _ in routes]
        self._admissions = [Admissions() for _ in routes]
        self._retrying = tenacity.AsyncRetrying(retry=tenacity.retry_if_result(self._deserves_another), wait=self._wait)

    async def follow_up(self, attempts: Attempts) -> None:
        """For a first attempt that failed or may show a ban. The others are spared tenacity's bookkeeping."""
        if self._deserves_another(attempts):
            async for turn in self._retrying.copy():
                with turn:
                    if turn.retry_state.attempt_number > 1:
                        await self.attempt(attempts)
                if turn.retry_state.outcome and not turn.retry_state.outcome.failed:
                    turn.retry_state.set_result(attempts)
        if isinstance(reply := attempts.outcome, Reply) and reply.may_be_a_ban and not attempts.from_cache:
            attempts.outcome = await self.permits.ban_behind(attempts.queue, attempts.last_permit) or reply

    def _deserves_another(self, attempts: Attempts) -> bool:
        failure, route = attempts.outcome, self.routes[attempts.queue]
        if not isinstance(failure, Failure) or attempts.denied:
            return False
        if not route.retries:
            return failure.fault is Fault.ADJUSTED
        if failure.fault in _NOT_THE_SAMPLES_FAULT:
            return True
        most, most_timeouts = route.retries + 1, _MOST_TIMEOUTS
        if not route.retries_are_fixed:
            most = self._faults[attempts.queue].attempts(most)
            most_timeouts = self._timeouts[attempts.queue].attempts(most_timeouts)
        return failure.fault in _WORTH_RETRYING and attempts.counted < most and attempts.timeouts < most_timeouts

    def _wait(self, state: tenacity.RetryCallState) -> float:
        assert state.outcome
        attempts: Attempts = state.outcome.result()
        failure = attempts.outcome
        if not isinstance(failure, Failure) or failure.fault in _NOT_THE_SAMPLES_FAULT:
            return 0  # the driver holds back every sample of the endpoint alike
        if (delay := self.routes[attempts.queue].retry_delay_s) is None:
            delay = min(_FIRST_WAIT_S * 2.0 ** (attempts.counted - 1), _LONGEST_WAIT_S) * random.uniform(0.5, 1)
        return max(delay, min(failure.retry_after_s or 0, _LONGEST_RETRY_AFTER_S))

    async def attempt(self, attempts: Attempts) -> None:
        if (started_with := await self._permit_for(attempts)) is None:
            return
        permit, url = started_with
        attempts.last_permit, attempts.url = permit.id, public_location(url)
        started_at, started = time.time(), time.monotonic()
        try:
            if attempts.inlined:
                outcome, allowance = await self._send_inlined(attempts, attempts.inlined, url)
            else:
                outcome, allowance = await self.providers[attempts.queue].send(self._http, url, attempts.request)
        except Exception as error:  # one reply must never take the run with it
            cause = f"the reply could not be read: {type(error).__name__}"
            outcome, allowance = Failure(Fault.REJECTED, cause, maybe_billed=True), None
        if permit.last_chance and isinstance(outcome, Failure):
            outcome.guessed = False
            if outcome.fault is Fault.REJECTED:
                outcome.fault, outcome.message = Fault.BAD_MODEL, f"every request is rejected alike: {outcome.message}"
        attempts.throttled = self._admissions[attempts.queue].weigh(outcome, started, attempts.throttled)
        attempts.outcome = outcome
        attempts.made += 1
        if isinstance(outcome, Failure):
            attempts.counted += outcome.fault not in _NOT_THE_SAMPLES_FAULT
            attempts.timeouts += outcome.fault is Fault.TIMEOUT
            if outcome.fault not in (*_WORTH_RETRYING, Fault.REJECTED, Fault.ADJUSTED) and not outcome.guessed:
                self.permits.recall(attempts.queue)
        else:
            self._faults[attempts.queue].answered_after(attempts.counted)
            self._timeouts[attempts.queue].answered_after(attempts.timeouts)
        self._settle(attempts, started_with, outcome, allowance, started_at, time.monotonic() - started)

    async def _inlined(self, attempts: Attempts, names: list[str]) -> list[Message] | Failure:
        provider = self.providers[attempts.queue]
        try:
            uris = {name: provider.uri_of(name, await self.media.read(name)) for name in dict.fromkeys(names)}
            return inlined(attempts.request.messages, uris)
        except OSError as error:
            return Failure(Fault.REJECTED, f"an attachment cannot be read: {error}")

    async def _permit_for(self, attempts: Attempts) -> tuple[Permit, str] | None:
        """The permit and the address, once the call may start. None if it is denied, or the cache has its reply."""
        permit, attempts.permit = attempts.permit, None
        names = names_in(attempts.request.messages) if self.providers[attempts.queue].reads_attachments else None
        while True:
            if permit:
                if names:  # first, so that the call starts when its permit says
                    attempts.inlined = await self._inlined(attempts, names)
                if url := await self.permits.start(attempts.queue, permit):
                    return permit, url
                self.permits.give_back(permit)
            attempts.inlined = None
            size = attempts.request.size()
            cache_key = attempts.cache_key if attempts.may_reuse else None
            urgent = isinstance(attempts.outcome, Failure) and attempts.outcome.fault is Fault.ADJUSTED
            grant = await self.permits.ask(attempts.sample, attempts.queue, size, cache_key, urgent, attempts.wanted)
            if attempts.last_permit <= grant.excused_up_to:
                attempts.counted = attempts.timeouts = 0
            if (permit := grant.permit) is None:
                cached = grant.cached.reply if grant.cached else None
                attempts.outcome, attempts.denied = cached or grant.failure or attempts.outcome, True
                attempts.from_cache, attempts.moving = grant.cached is not None, grant.moving
                return None

    def _settle(
        self,
        attempts: Attempts,
        started_with: tuple[Permit, str],
        outcome: Reply | Failure,
        allowance: Allowance | None,
        started_at: float,
        latency_s: float,
    ) -> None:
        permit, url = started_with
        reply, failure = (outcome, None) if isinstance(outcome, Reply) else (None, outcome)
        route, may_be_a_ban = self.routes[attempts.queue], reply is not None and reply.may_be_a_ban
        attempts.cost, unconfirmed = bill(route.tariff, outcome, permit.reserved, started_at)
        row = call_row(attempts.identity, route.role, self._sitting, permit.id, started_at, unconfirmed)
        attempts.call_id, attempts.latency_s = row["call_id"], latency_s
        add_outcome(row, outcome, route.tariff, attempts.cost, started_at)
        row["attempt"], row["worker"], row["url"], row["latency_s"] = attempts.made, self._name, attempts.url, latency_s
        self.outbox.calls.append(row)
        successor = self.permits.release(attempts.queue, url, healthy=failure is None)

        self.outbox.news.settled.append(
            Settled(
                permit.id,
                attempts.made,
                row["outcome"],
                latency_s,
                outcome.usage,
                attempts.cost,
                unconfirmed,
                allowance,
                failure,
                (attempts.cache_key, reply) if attempts.cache_key and reply and not may_be_a_ban else None,
                successor,
                may_be_a_ban,
                reply.served_model if reply else None,
            )
        )
        self.outbox.send_soon()

    async def _send_inlined(
        self, attempts: Attempts, sent: list[Message] | Failure, url: str
    ) -> tuple[Reply | Failure, Allowance | None]:
        request, attempts.inlined = attempts.request, None
        if isinstance(sent, Failure):
            return sent, None
        named, request.messages = request.messages, sent
        try:
            return await self.providers[attempts.queue].send(self._http, url, request)
        finally:
            request.messages = named


def bill(
    tariff: Tariff, outcome: Reply | Failure, reserved: Decimal, at: float, tier: str | None = None
) -> tuple[Decimal | None, Decimal]:
    """The call's cost, None if unknown, and what it may have cost beyond that. A reply names its own tier."""
    if isinstance(outcome, Failure) and outcome.usage is None and outcome.billed_usd is None:
        return ZERO, reserved if outcome.maybe_billed else ZERO
    if isinstance(outcome, Failure):
        cost = tariff.cost(outcome.usage, outcome.billed_usd, at, tier)
        return cost, reserved if cost is None else ZERO
    cost = tariff.cost_of(outcome, at)
    return cost, reserved if cost is None or outcome.maybe_billed else ZERO
