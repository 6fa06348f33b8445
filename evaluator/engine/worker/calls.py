"""The one way to a model, for a solver and for a judge metric alike."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from decimal import Decimal
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from evaluator.engine.worker.attempts import Attempts, Caller
from evaluator.engine.worker.interruption import Interruption
from evaluator.engine.worker.messages import OPENING, Permit, StoredReply, Wanted
from evaluator.engine.worker.outbox import PaidReply
from evaluator.engine.worker.rows import step_id
from evaluator.providers.likelihood.base import Method, cannot
from evaluator.records.call import FREE, Failure, NoReplyError, Query, Reply, Request, SampleFacts
from evaluator.records.case import Case
from evaluator.records.likelihood import Likelihood
from evaluator.records.message import Message
from evaluator.records.tables import ZERO, Row
from evaluator.store.reply_cache import request_digest


class Origin(Struct):
    """The sample that calls are made for."""

    key: int | None
    """None outside a run, where nothing is stored."""
    identity: Row
    replies: dict[str, StoredReply] = {}
    """What it has paid for before, by request."""
    moving: bool = False
    """It moves to another node or waits for a batch, so nothing that it comes to here counts but its paid replies."""
    case: Case | None = None
    run: str = ""
    begins_again: bool = False
    """It is to be dealt again, as one of its conversations has lost its cookies."""

    def facts(self, attempt: int | None, restart: str = "") -> SampleFacts:
        """Each further attempt that a solver makes is a conversation of its own."""
        sample = self.identity["sample_id"] + ("" if attempt is None else f"-{attempt}")
        return SampleFacts(sample, hashlib.sha256(f"{self.run}{sample}{restart}".encode()).hexdigest()[:32], self.case)


class CookieSession(Struct):
    """One conversation with an application. Its cookies are credentials and may expire, so none is stored.

    When stored or cached replies have stood in for the turns that set them, the conversation has to begin again.
    """

    restart: str
    """Empty the first time. It keeps the replies of each beginning apart."""
    next_restart: str
    cookies: dict[str, str] = {}
    is_lost: bool = False


class Opening(Struct):
    """The call that the driver foresaw, and what it sent along for it."""

    prompt: list[Message]
    permit: Permit | None
    alone: bool
    """No other call will be made."""
    turn: int = 0
    retry_blank: bool = False


class Calls:
    """One solver's calls for one sample, or one judge metric's, and their bill.

    A request is answered by the run's stored replies, else by the reply cache, else by a call under its own permit.
    """

    def __init__(
        self,
        caller: Caller,
        queue: int,
        params: dict[str, Any],
        origin: Origin,
        *,
        repeat: int = 0,
        opening: Opening | None = None,
        scope: str = "",
        may_reuse: bool = True,
    ) -> None:
        """`scope` keeps apart the stored replies of a sample's metrics."""
        self.repeat = repeat
        self.replies = self.cached = 0
        self.old = 0
        """The replies that were read from the run's tables or from the cache."""
        self.cost: Decimal | None = ZERO
        self.saved: Decimal | None = ZERO
        self.tokens: tuple[int, int] | None = None
        """In and out, of the replies that were paid for."""
        self.url: str | None = None
        self.failure: Failure | None = None
        self.had_a_prompt_cut = self.history_grows = False
        self.call_seconds = 0.0
        self._caller, self._queue, self._route, self._params = caller, queue, caller.routes[queue], params
        self._origin, self._opening, self._scope, self._may_reuse = origin, opening, scope, may_reuse
        self._times_asked: dict[str, int] = {}
        self._open: list[asyncio.Task[Reply | Failure | None]] = []
        self._call_ids: list[int] = []
        self._ended = 0
        self.interruption = Interruption()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """A call that its maker no longer waits for is paid for all the same, so it runs to its end."""
        self.interruption.close()
        if self._opening:
            self._drop_opening()
        if unfinished := self._open and [call for call in self._open if not call.done()]:
            for call in unfinished if kind is asyncio.CancelledError else ():
                call.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)

    @property
    def name(self) -> str:
        return str(self._origin.identity["model"])

    @property
    def chats(self) -> bool:
        return self._params.get("chat") is not False

    def chat(
        self, messages: list[Message], params: dict[str, Any] | None = None, *, repeat: int | None = None
    ) -> Coroutine[Any, Any, Reply]:
        return self.interruption.guard(self._chat, messages, params, self.repeat if repeat is None else repeat)

    async def _chat(self, messages: list[Message], params: dict[str, Any] | None, repeat: int) -> Reply:
        identity, opening = self._origin.identity, self._opening
        sent = self._params | params if params else self._params
        sent = offset_seed(sent, repeat) if repeat else sent
        request = Request(
            self._route.wire_model, messages, sent, repeat, identity["case_id"], identity["suite"], repeat
        )
        request.will_grow = self.history_grows
        provider = self._caller.providers[self._queue]
        session = self._cookie_session(repeat) if provider.keeps_cookies else None
        restart = session.restart if session else ""
        if provider.reads_the_sample:
            request.sample = self._origin.facts(None if repeat == self.repeat else repeat, restart)
        if opening and (restart or params or repeat != self.repeat or messages != opening.prompt):
            self._drop_opening()
        opening, self._opening = self._opening, None
        if opening:
            request.turn, request.retry_blank = opening.turn, opening.retry_blank
        if opening and opening.alone:
            outcome = await self._reply_to(request, OPENING, opening)
        else:
            request.messages = list(messages)  # its maker may go on to extend the list
            name = self._name_of_a_chat(request, opening)
            if session:
                outcome = await self._to_its_end(self._reply_within(session, request, name + restart, opening))
            else:
                outcome = await self._to_its_end(self._reply_to(request, name, opening))
        return self._reply_in(outcome)

    def _cookie_session(self, repeat: int) -> CookieSession | None:
        """A judge metric's calls are no conversation."""
        return None

    async def _reply_within(
        self, session: CookieSession, request: Request, name: str, opening: Opening | None
    ) -> Reply | Failure | None:
        if session.is_lost and name not in self._origin.replies:
            return self._begin_again(session)
        request.cookies = session.cookies
        outcome = await self._reply_to(request, name, opening, from_cache=not session.restart)
        session.is_lost |= isinstance(outcome, Reply) and outcome.has_cookies and not session.cookies
        return outcome

    def _begin_again(self, session: CookieSession) -> Failure | None:
        self._origin.begins_again = self._origin.moving = True
        self._store_step(session.next_restart, "")
        return None

    async def likelihoods(self, pairs: Sequence[tuple[str, str]]) -> list[Likelihood]:
        return await self._likelihood_method().likelihoods(pairs)

    async def text_likelihood(self, text: str, window: int | None = None) -> Likelihood:
        return await self._likelihood_method().text_likelihood(text, window)

    def stored(self, name: str) -> str | None:
        return found.reply.text if (found := self._origin.replies.get(name)) else None

    async def once(self, name: str, work: Callable[[], Awaitable[str]]) -> str:
        """The result is kept as a reply that cost nothing."""
        if (earlier := self.stored(name)) is not None:
            return earlier
        return await self.interruption.guard(self._step, name, work)

    async def _step(self, name: str, work: Callable[[], Awaitable[str]]) -> str:
        origin, outbox = self._origin, self._caller.outbox
        if origin.key is None:
            return await work()
        self._give_back_the_permit()
        outbox.send_now()
        await outbox.until_collected()  # whatever the work does to this worker, the reply that asked for it is safe
        text = await work()
        await self.interruption.check()
        self._store_step(name, text)
        return text

    def _store_step(self, name: str, text: str) -> None:
        origin, outbox = self._origin, self._caller.outbox
        assert origin.key is not None
        self._call_ids.append(row_id := step_id(origin.identity, name))
        outbox.replies[row_id] = PaidReply(origin.key, origin.identity, name, StoredReply(Reply(text=text), ZERO, None))
        outbox.send_now()

    def count_cached(self, reply: Reply) -> Reply:
        self.replies += 1
        self.cached += 1
        saved = self._route.tariff.cost_of(reply, time.time())
        self.saved = add_amounts(self.saved, saved)
        return reply

    def result_is_stored(self) -> None:
        """The replies that have not left this worker yet need no rows of their own."""
        for call_id in () if self._origin.moving else self._call_ids:
            self._caller.outbox.replies.pop(call_id, None)

    def _likelihood_method(self) -> Method[Any]:
        if (method := self._caller.providers[self._queue].likelihood_method) is None:
            raise cannot(f"{self._route.name} gives no log-probabilities of given text")
        return method(lambda query: self.interruption.guard(self._query, query), self._params)

    async def _query(self, query: Query) -> Reply:
        """Its answer is the same in every repeat."""
        identity, permit = self._origin.identity, None
        request = Request(self._route.wire_model, [], self._params, 0, identity["case_id"], identity["suite"])
        request.query = query
        name, _ = self._name_of(request)
        if self._opening and query.size() == FREE and not (self._route.cache_keys or name in self._origin.replies):
            permit, self._opening = self._opening.permit, None  # any permit covers it
        self._drop_opening()
        old = self.old
        reply = self._reply_in(await self._to_its_end(self._reply_to(request, name, None, permit)))
        return reply if self.old == old else replace(reply, timings=None)  # they say nothing of today's server

    async def _to_its_end(self, work: Coroutine[Any, Any, Reply | Failure | None]) -> Reply | Failure | None:
        self._open.append(call := asyncio.create_task(work))
        return await asyncio.shield(call)

    def _reply_in(self, outcome: Reply | Failure | None) -> Reply:
        self._ended += outcome is not None
        if not isinstance(outcome, Reply):
            self.failure = outcome
            raise NoReplyError(outcome)
        if outcome.caveats and outcome.had_its_prompt_cut:
            self.had_a_prompt_cut = True
        return outcome

    def _name_of_a_chat(self, request: Request, opening: Opening | None) -> str:
        return OPENING if opening else self._name_of(request)[0]

    def _name_of(self, request: Request) -> tuple[str, int]:
        """The same when the work is done again. It comes with how often the request was made before, and holds that."""
        name = f"{self._scope}{request_digest(request).hex()[:32]}"
        self._times_asked[name] = times = self._times_asked.get(name, 0) + 1
        return f"{name}-{times}", times - 1

    async def _reply_to(
        self,
        request: Request,
        name: str,
        opening: Opening | None,
        permit: Permit | None = None,
        *,
        from_cache: bool = True,
    ) -> Reply | Failure | None:
        origin, keys = self._origin, self._route.cache_keys
        stored = origin.replies.get(name)
        if stored and (stored.fresh or (self._may_reuse and not stored.reply.had_its_prompt_cut)):
            self.old += not stored.fresh
            return self.count_cached(stored.reply) if stored.cached else self._count_paid(stored)
        attempts = Attempts(origin.key, self._queue, origin.identity, request, opening.permit if opening else permit)
        attempts.may_reuse = self._may_reuse and from_cache
        if keys:
            attempts.cache_key = (
                keys.of_opening(request.messages, self._params, self.repeat) if opening else keys.of(request)
            )
        if self._route.batched and not request.query:
            attempts.wanted = Wanted(name, request, attempts.cache_key, f"{self._scope}{self._ended}")
        await self._caller.attempt(attempts)
        if not isinstance(attempts.outcome, Reply) or attempts.outcome.may_be_a_ban:
            await self._caller.follow_up(attempts)
        if not isinstance(reply := attempts.outcome, Reply):
            self.url = attempts.url or self.url
            origin.moving |= attempts.moving
        elif attempts.from_cache:
            self.old += 1
            self.count_cached(reply)
        else:
            self.call_seconds += attempts.latency_s
            self._count_paid(stored := StoredReply(reply, attempts.cost, attempts.url, fresh=True))
            if origin.key is not None:
                self._caller.outbox.replies[attempts.call_id] = PaidReply(origin.key, origin.identity, name, stored)
                self._call_ids.append(attempts.call_id)
        return reply

    def _count_paid(self, stored: StoredReply) -> Reply:
        self.replies += 1
        self.cost, self.url = add_amounts(self.cost, stored.cost), stored.url
        if usage := stored.reply.usage:
            before = self.tokens or (0, 0)
            self.tokens = before[0] + usage.input_tokens, before[1] + usage.output_tokens
        return stored.reply

    def _drop_opening(self) -> None:
        self._give_back_the_permit()
        self._opening = None

    def _give_back_the_permit(self) -> None:
        """It holds a slot, which must not idle while the solver waits for something else."""
        if self._opening and self._opening.permit:
            self._caller.permits.give_back(self._opening.permit)
            self._opening.permit = None


def offset_seed(params: dict[str, Any], repeat: int) -> dict[str, Any]:
    """With one seed, every repeat would be the same reply. llama.cpp takes -1 as a wish for a random one."""
    return params | {"seed": params["seed"] + repeat} if repeat and params.get("seed", -1) >= 0 else params


def add_amounts(total: Decimal | None, more: Decimal | None) -> Decimal | None:
    """Unknown if either is."""
    return None if total is None or more is None else total + more
