"""One request's attempts: a permit for each, retries by the class of the fault, and a row in `calls` for each."""

import random
import time
from dataclasses import dataclass
from decimal import Decimal

import aiohttp
import tenacity

from evaluator.providers.registry import create_provider
from evaluator.records.call import Allowance, Failure, Fault, Reply, Request
from evaluator.records.location import public_location
from evaluator.records.tables import TOKEN_COLUMNS, ZERO, Row
from evaluator.worker.messages import JudgeAsk, Permit, Route, Settled, Setup
from evaluator.worker.outbox import Outbox
from evaluator.worker.permits import PermitDesk
from evaluator.worker.rows import call_row

_NOT_THE_SAMPLES_FAULT = (Fault.THROTTLED, Fault.UNREACHABLE)
_WORTH_RETRYING = (Fault.TRANSIENT, Fault.OVERLOADED, Fault.TIMEOUT)
_MOST_TIMEOUTS = 3
_FIRST_WAIT_S = 0.25
_LONGEST_WAIT_S = 4.0
_LONGEST_RETRY_AFTER_S = 120.0


@dataclass(slots=True)
class Attempts:
    """A request, and how it has fared so far."""

    key: int
    lane: int
    identity: Row
    request: Request
    permit: Permit | None
    of_judge: JudgeAsk | None = None
    outcome: Reply | Failure | None = None
    url: str | None = None
    cost: Decimal | None = None
    made: int = 0
    counted: int = 0
    timeouts: int = 0
    denied: bool = False


class Caller:
    def __init__(self, name: str, setup: Setup, http: aiohttp.ClientSession, desk: PermitDesk, outbox: Outbox) -> None:
        self._name, self._setup, self._http, self._desk, self._outbox = name, setup, http, desk, outbox
        self._providers = [create_provider(route.connection) for route in setup.routes]
        self._retrying = tenacity.AsyncRetrying(retry=tenacity.retry_if_result(self._deserves_another), wait=_wait)

    async def call(self, attempts: Attempts) -> None:
        # Nearly every first attempt succeeds, so it is spared tenacity's bookkeeping.
        if self._deserves_another(await self._attempt(attempts)):
            async for turn in self._retrying.copy():
                with turn:
                    if turn.retry_state.attempt_number > 1:
                        await self._attempt(attempts)
                if turn.retry_state.outcome and not turn.retry_state.outcome.failed:
                    turn.retry_state.set_result(attempts)

    def _deserves_another(self, attempts: Attempts) -> bool:
        failure, retries = attempts.outcome, self._setup.routes[attempts.lane].retries
        if not isinstance(failure, Failure) or attempts.denied or not retries:
            return False
        if failure.fault in _NOT_THE_SAMPLES_FAULT:
            return True
        return failure.fault in _WORTH_RETRYING and attempts.counted <= retries and attempts.timeouts < _MOST_TIMEOUTS

    async def _attempt(self, attempts: Attempts) -> Attempts:
        leave = await self._desk.acquire(attempts.key, attempts.lane, attempts.permit, attempts.of_judge)
        attempts.permit = None
        if not isinstance(leave, tuple):
            attempts.outcome, attempts.denied = leave or attempts.outcome, True
            return attempts
        _, url = leave
        attempts.url = public_location(url)
        started_at, started = time.time(), time.monotonic()
        try:
            outcome, allowance = await self._providers[attempts.lane].send(self._http, url, attempts.request)
        except Exception as error:  # one reply must never take the run with it
            outcome, allowance = Failure(Fault.REJECTED, f"the reply could not be read: {type(error).__name__}"), None
        attempts.outcome = outcome
        attempts.made += 1
        if isinstance(outcome, Failure):
            attempts.counted += outcome.fault not in _NOT_THE_SAMPLES_FAULT
            attempts.timeouts += outcome.fault is Fault.TIMEOUT
            if outcome.fault not in (*_WORTH_RETRYING, Fault.REJECTED):
                self._desk.recall(attempts.lane)
        self._settle(attempts, leave, outcome, allowance, started_at, time.monotonic() - started)
        return attempts

    def _settle(
        self,
        attempts: Attempts,
        leave: tuple[Permit, str],
        outcome: Reply | Failure,
        allowance: Allowance | None,
        started_at: float,
        latency_s: float,
    ) -> None:
        permit, url = leave
        reply, failure = (outcome, None) if isinstance(outcome, Reply) else (None, outcome)
        route, role = self._setup.routes[attempts.lane], "judge" if attempts.of_judge else "generation"
        attempts.cost, unconfirmed = _bill(route, outcome, permit, started_at)
        word = outcome.status if isinstance(outcome, Reply) else outcome.fault.value
        row = call_row(attempts.identity, role, self._setup.sitting, permit.id, started_at, unconfirmed)
        row |= {
            "attempt": attempts.made,
            "worker": self._name,
            "url": attempts.url,
            "outcome": word,
            "latency_s": latency_s,
            "cost_usd": attempts.cost,
            "served_model": reply and reply.served_model,
            "http_status": failure.http_status if failure else 200,
            "error": failure and failure.message,
        }
        if outcome.usage:
            for column in TOKEN_COLUMNS:
                row[column] = getattr(outcome.usage, column)
        self._outbox.calls.append(row)
        successor = self._desk.release(attempts.lane, url, healthy=failure is None)
        self._outbox.news.settled.append(
            Settled(
                permit.id,
                attempts.made,
                word,
                latency_s,
                outcome.usage,
                attempts.cost,
                unconfirmed,
                allowance,
                failure,
                reply if route.return_replies else None,
                successor,
            )
        )
        self._outbox.send_soon()


def _bill(route: Route, outcome: Reply | Failure, permit: Permit, at: float) -> tuple[Decimal | None, Decimal]:
    """The call's cost, None if unknown, and what it may have cost beyond that."""
    if isinstance(outcome, Failure) and outcome.usage is None and outcome.billed_usd is None:
        return ZERO, permit.reserved if outcome.maybe_billed else ZERO
    tier = outcome.service_tier if isinstance(outcome, Reply) else None
    cost = route.tariff.cost(outcome.usage, outcome.billed_usd, at, tier)
    return cost, permit.reserved if cost is None else ZERO


def _wait(state: tenacity.RetryCallState) -> float:
    assert state.outcome
    attempts: Attempts = state.outcome.result()
    failure = attempts.outcome
    if not isinstance(failure, Failure) or failure.fault in _NOT_THE_SAMPLES_FAULT:
        return 0  # the driver holds back every sample of the endpoint alike
    backoff = min(_FIRST_WAIT_S * 2.0 ** (attempts.counted - 1), _LONGEST_WAIT_S) * random.uniform(0.5, 1)
    return max(backoff, min(failure.retry_after_s or 0, _LONGEST_RETRY_AFTER_S))
