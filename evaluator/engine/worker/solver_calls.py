"""What a solver's calls have beyond a judge metric's: fresh draws, and further models."""

from decimal import Decimal
from itertools import count
from typing import Any

from msgspec.structs import replace

from evaluator.engine.worker.attempts import Caller
from evaluator.engine.worker.calls import Calls, CookieSession, Opening, Origin, add_amounts, offset_seed
from evaluator.engine.worker.messages import OPENING
from evaluator.errors import suggest
from evaluator.records.call import Failure, Fault, Reply, Request
from evaluator.records.message import Message
from evaluator.solvers.base import JUDGE, SolverError

_SEEDS_A_DRAW = 1_000_003
"""Further apart than the seeds of any two repeats."""


class SolverCalls(Calls):
    """A solver's `model`."""

    def __init__(
        self,
        caller: Caller,
        queue: int,
        params: dict[str, Any],
        origin: Origin,
        roles: dict[str, tuple[int, dict[str, Any]]],
        repeat: int,
        opening: Opening | None = None,
        scope: str = "",
    ) -> None:
        super().__init__(caller, queue, params, origin, repeat=repeat, opening=opening, scope=scope)
        self._roles = roles
        self._in_roles: dict[str, _RoleCalls] = {}
        self._opened: Request | None = None
        self._sessions: dict[int, CookieSession] = {}

    def role(self, name: str) -> "SolverCalls":
        if name not in self._roles:
            remedy = suggest(name, self._roles) if self._roles else "add it to the job's `roles`"
            remedy = "name it in define_solver(roles=[...])" if name == JUDGE else remedy
            raise SolverError(f"the solver has no role '{name}'; {remedy}")
        if name not in self._in_roles:
            queue, params = self._roles[name]
            made = _RoleCalls(self._caller, queue, params, self._origin, {}, repeat=self.repeat, scope=f"role {name}:")
            made.main, made.interruption = self, self.interruption
            made._open, made._call_ids = self._open, self._call_ids  # so its calls end, and are stored, with ours
            self._in_roles[name] = made
        return self._in_roles[name]

    def saved_with_its_roles(self) -> Decimal | None:
        saved = self.saved
        for each in self._in_roles.values():
            saved = add_amounts(saved, each.saved)
        return saved

    def _cookie_session(self, repeat: int) -> CookieSession:
        """Each attempt that a solver makes has its own. A stored step marks each time that it began again."""
        if repeat not in self._sessions:
            names, restart = (f"{self._scope}restart-{repeat}-{number}" for number in count(1)), ""
            while (name := next(names)) in self._origin.replies:
                restart = name
            self._sessions[repeat] = CookieSession(restart, name)
        return self._sessions[repeat]

    def _begin_again(self, session: CookieSession) -> Failure | None:
        if batched := [name for name, (queue, _) in self._roles.items() if self._caller.routes[queue].batched]:
            cause = "the application's cookies cannot be kept while the sample waits for a batch"
            return Failure(Fault.REJECTED, f"{cause}; give the role '{batched[0]}' batch: false")
        return super()._begin_again(session)

    def _name_of_a_chat(self, request: Request, opening: Opening | None) -> str:
        """A request that the sample has made before gets a seed and a cache key of its own."""
        if opening:
            self._opened = replace(request)
            return OPENING
        (name, request.draw), first = self._name_of(request), self._opened
        asked = request.repeat, request.params, request.messages
        request.draw += first is not None and (first.repeat, first.params, first.messages) == asked
        request.params = offset_seed(request.params, request.draw * _SEEDS_A_DRAW)
        return name


class _RoleCalls(SolverCalls):
    """Its faults fail the sample, and never count against the model under test."""

    main: SolverCalls

    async def chat(
        self, messages: list[Message], params: dict[str, Any] | None = None, *, repeat: int | None = None
    ) -> Reply:
        self.main._give_back_the_permit()  # the two may share their only slot
        if (reply := await super().chat(messages, params, repeat=repeat)).had_its_prompt_cut:
            return self._reply_in(Failure(Fault.REJECTED, "its server cut the prompt; give it a larger context"))
        return reply

    def role(self, name: str) -> SolverCalls:
        return self.main.role(name)

    def _begin_again(self, session: CookieSession) -> Failure | None:
        if self.main._route.batched:
            return Failure(Fault.REJECTED, "its cookies cannot be kept while the sample waits for a batch")
        return self.main._begin_again(session)

    def _reply_in(self, outcome: Reply | Failure | None) -> Reply:
        if isinstance(outcome, Failure):
            outcome = replace(outcome, message=f"{self._route.name}: {outcome.message}", too_long=False)
        return super()._reply_in(outcome)
