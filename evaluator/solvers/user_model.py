"""The `model` that a user's solver is given, and the outcome that is made of what it returns."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import msgspec
import pydantic
from msgspec.structs import replace

from evaluator.datasets.values import plain
from evaluator.errors import suggest
from evaluator.job.schema import Params
from evaluator.records.call import Reply, own_copy
from evaluator.records.case import Case
from evaluator.records.likelihood import Likelihood
from evaluator.records.message import Message
from evaluator.records.outcome import Outcome
from evaluator.records.surcharges import dearest_tier, most_searches
from evaluator.solvers.base import Model, OneReply, Solver, SolverError
from evaluator.solvers.draws import NthAttempt
from evaluator.solvers.returned import Answer, read_answer, snake_keys
from evaluator.solvers.turns import sent_turn, with_ids
from evaluator.unicode import repaired

_ATTEMPTS_A_REPEAT = 10_000


class _Solved(Answer):
    transcript: list[Message] | None = None
    steps: list[dict[str, Any]] | None = None
    state: dict[str, Any] | None = None
    finish_reason: str | None = None


class UserModel:
    """It checks what it is given, so that a mistake fails its sample and is never sent."""

    def __init__(self, model: Model, case: Case, usual: Solver) -> None:
        self.repeat = model.repeat
        """Which attempt at the case this sample is, from 0."""
        self._model, self._case, self._usual = model, case, usual
        self._given: list[Outcome] = []
        self._attempts = 0
        self._uses: dict[str, int] = defaultdict(int)

    async def chat(self, messages: Any, params: Mapping[str, Any] | None = None, **more: Any) -> Reply:
        """One fresh reply to a text or a list of messages. Parameters go over the job's."""
        own = _checked_params({**(params or {}), **more}) if params or more else None
        reply = await self._model.chat(_checked_messages(messages), own)
        self._given.append(Outcome.of(reply))
        return own_copy(replace(reply, tool_calls=with_ids(reply.tool_calls, len(self._given))))

    def as_message(self, reply: Reply) -> Message:
        """The reply as a turn of a later request, with its tool calls and whatever its vendor needs back."""
        return sent_turn(reply, reply.tool_calls)

    async def attempt(self, messages: Any) -> Outcome:
        """What the suite does without a solver, with its tools and follow-ups. Each attempt is a fresh one."""
        self._attempts += 1
        model = NthAttempt(self._model, self._attempts - 1, _ATTEMPTS_A_REPEAT)
        self._given.append(outcome := await self._usual.solve(self._case, _checked_messages(messages), model))
        return deepcopy(outcome)

    def role(self, name: str) -> "UserModel":
        """One of the job's `roles`."""
        return UserModel(self._model.role(name), self._case, OneReply())

    async def likelihoods(self, pairs: Sequence[tuple[str, str]]) -> list[Likelihood]:
        return await self._model.likelihoods(pairs)

    async def once(self, name: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """What `work` gives, as JSON holds it. It is stored under `name`, so a resume does not repeat it."""

        async def as_json() -> str:
            return msgspec.json.encode(await work()).decode()

        self._uses[name] += 1
        return msgspec.json.decode(await self._model.once(f"once-{name}-{self._uses[name]}", as_json))

    def __getattr__(self, name: str) -> Any:
        """Whatever else the suite's own model offers, such as a `container`."""
        return getattr(self._model, name)

    def outcome_of(self, returned: object) -> Outcome:
        """Bare text keeps the status and the context of the reply that it is taken from, or else of the last."""
        if isinstance(returned, Reply | Outcome):
            return Outcome.of(returned) if isinstance(returned, Reply) else returned
        try:
            solved = read_answer(returned, _Solved)
        except ValueError as error:
            raise SolverError(f"the solver returned {error}") from None
        reply = solved.reply()
        source = next((each for each in reversed(self._given) if each.text in (solved.text, reply.text)), None)
        if source is None:
            last = self._given[-1] if self._given else Outcome(text="")
            source = replace(last, text=repaired(reply.text), logprobs=None, tool_calls=[])
        if isinstance(returned, str):
            return replace(source, reasoning=reply.reasoning) if reply.reasoning else source
        assert isinstance(returned, Mapping)
        values = {key: getattr(reply if key in Answer.__struct_fields__ else solved, key) for key in _keys_of(returned)}
        return replace(source, **_storable(values))


def _keys_of(returned: Mapping[Any, Any]) -> list[str]:
    return [key for key in snake_keys(returned) if key in _Solved.__struct_fields__ and key != "text"]


def _storable(values: dict[str, Any]) -> dict[str, Any]:
    try:
        checked = {key: value if key == "tool_calls" else plain(value) for key, value in values.items()}
        msgspec.json.encode(checked)
    except ValueError as error:
        raise SolverError(f"what the solver returned cannot be stored: {error}") from None
    if checked.get("transcript"):
        _checked_messages(checked["transcript"])
    return checked


def copied(messages: list[Message]) -> list[Message]:
    copy: list[Message] = msgspec.msgpack.decode(msgspec.msgpack.encode(messages))
    return copy


def _checked_messages(given: object) -> list[Message]:
    messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
    if not (isinstance(messages, list | tuple) and messages and all(map(_is_a_message, messages))):
        raise SolverError("messages are a list such as [{'role': 'user', 'content': TEXT}]; a reply's text is .text")
    return copied(list(messages))


def _is_a_message(value: object) -> bool:
    return isinstance(value, dict) and "role" in value and isinstance(value.get("content"), str | list | None)


def _checked_params(given: dict[str, Any]) -> dict[str, Any]:
    if unknown := [key for key in given if key not in Params.model_fields]:
        raise SolverError(f"chat has no parameter '{unknown[0]}'; {suggest(unknown[0], Params.model_fields)}")
    try:
        params = Params.model_validate(given).model_dump(exclude_none=True)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        raise SolverError(f"chat's {problem['loc'][0]} {problem['msg'].removeprefix('Input ')}") from None
    if "service_tier" in params or dearest_tier(params) or most_searches("", params) != 0:
        cause = "a service_tier or a vendor's own tool changes the price, so a solver cannot set it"
        raise SolverError(f"{cause}; put it in the job's `params`")
    return params
