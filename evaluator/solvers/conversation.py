"""A sample in which the model is given its tools' results and the user's later turns."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from evaluator.answers.tool_arguments import argument_fault
from evaluator.datasets.values import plain
from evaluator.errors import suggest
from evaluator.records.call import Reply
from evaluator.records.case import Case
from evaluator.records.message import OUT_OF_TURNS, Message, ToolCall
from evaluator.records.outcome import Outcome
from evaluator.solvers.base import Model, Solver, SolverError
from evaluator.solvers.functions import FunctionTool, StateError, ToolResult, failure, success
from evaluator.solvers.turns import sent_turn, with_ids, written_turn

USUAL_TURNS = 10
"""For a model that gets results, beside one for each follow-up."""
USUAL_TIMEOUT_S = 60


@dataclass
class Conversation(Solver):
    """A case with no result or follow-up to give is one reply, whose calls go unanswered."""

    functions: Sequence[FunctionTool] = ()
    max_turns: int | None = None
    timeout_s: float = USUAL_TIMEOUT_S

    def calls_for(self, case: Case) -> int:
        return self.turns_for(case)

    def turns_for(self, case: Case) -> int:
        """The most replies of the model's."""
        follow_ups = len(case.follow_ups or ())
        if self.functions or case.tool_results:
            return self.max_turns or USUAL_TURNS + follow_ups
        return self.max_turns if self.max_turns and self.max_turns <= follow_ups else 1 + follow_ups

    async def solve(self, case: Case, prompt: list[Message], model: Model) -> Outcome:
        if self.calls_for(case) == 1:
            return Outcome.of(await model.chat(prompt))
        talk, most = _Talk(self, case, prompt, model), self.turns_for(case)
        for turn in range(1, most + 1):
            reply, calls = await talk.hear(turn)
            waits_for_results = bool(calls) and reply.status == "ok" and bool(self.functions or case.tool_results)
            words = None if waits_for_results else await self.next_words(case, talk.transcript, model)
            if words is None and not waits_for_results:
                return talk.outcome(reply)
            if turn < most:
                for call in calls:
                    await talk.answer(call)
                if words is not None:
                    talk.add({"role": "user", "content": words})
        return msgspec.structs.replace(talk.outcome(reply), status="truncated", finish_reason=OUT_OF_TURNS)

    async def next_words(self, case: Case, transcript: list[Message], model: Model) -> str | None:
        """The user's next turn. None ends the conversation."""
        spoken = sum(turn["role"] == "user" for turn in transcript)
        return next(iter((case.follow_ups or [])[spoken:]), None)


class _Talk:
    """One sample's conversation so far."""

    def __init__(self, solver: Conversation, case: Case, prompt: list[Message], model: Model) -> None:
        self._functions, self._timeout_s = {each.name: each for each in solver.functions}, solver.timeout_s
        self._case, self._model, self._sent = case, model, prompt
        self.transcript: list[Message] = []
        self._replies: list[Reply] = []
        self._calls: list[ToolCall] = []
        self._results: list[ToolResult] = []
        self._used_scripts: set[int] = set()
        self._state: dict[str, Any] = {}

    def add(self, message: Message) -> None:
        self._sent.append(message)
        self.transcript.append(message)

    async def hear(self, turn: int) -> tuple[Reply, list[ToolCall]]:
        self._replies.append(reply := await self._model.chat(self._sent))
        self._calls += (calls := with_ids(reply.tool_calls, turn))
        self._sent.append(sent_turn(reply, calls))
        self.transcript.append(written_turn(reply.text, calls))
        return reply, calls

    async def answer(self, call: ToolCall) -> None:
        self._results.append(result := await self._result_of(call))
        self._state = self._state if result.state is None else result.state
        content = f"Error: {result.text}" if result.failed else result.text
        self.add({"role": "tool", "tool_call_id": call.id, "content": content})

    def outcome(self, last: Reply) -> Outcome:
        outcome = Outcome.of(last, self.transcript)
        outcome.tool_calls = self._calls
        outcome.reasoning = "\n\n".join(each.reasoning for each in self._replies if each.reasoning) or None
        if contexts := [each.retrieval_context for each in self._replies if each.retrieval_context is not None]:
            outcome.retrieval_context = list(dict.fromkeys(passage for each in contexts for passage in each))
        if flawed := next((each for each in reversed(self._replies) if each.status != "ok"), None):
            outcome.status = flawed.status
        results = [*self._results, *[None] * (len(self._calls) - len(self._results))]
        outcome.steps = list(map(_step, self._calls, results))
        if any(each.takes_state for each in self._functions.values()):
            outcome.state = plain(self._state)
        return outcome

    async def _result_of(self, call: ToolCall) -> ToolResult:
        if (arguments := call.parsed_arguments) is None:
            return failure(f"the arguments are not a JSON object: {call.arguments}")
        if scripted := self._scripted(call.name, arguments):
            return scripted
        if function := self._functions.get(call.name):
            return await self._run_once(function, arguments)
        known = {*self._functions, *(each.get("name", call.name) for each in self._case.tool_results or ())}
        if call.name in known or not known:
            return failure("there is no result for this call")
        return failure(f"the tool '{call.name}' is not available; {suggest(call.name, sorted(known))}")

    def _scripted(self, name: str, arguments: dict[str, Any]) -> ToolResult | None:
        """The first that fits and is unused, or else the last that fits."""
        script = self._case.tool_results or []
        fitting = [
            number
            for number, each in enumerate(script)
            if each.get("name", name) == name and not argument_fault(arguments, each.get("arguments", {}), subset=True)
        ]
        if not fitting:
            return None
        self._used_scripts.add(chosen := next((n for n in fitting if n not in self._used_scripts), fitting[-1]))
        return success(script[chosen]["result"])

    async def _run_once(self, function: FunctionTool, arguments: dict[str, Any]) -> ToolResult:
        async def run() -> str:
            try:
                result = await function.run(arguments, self._case, self._state, self._timeout_s)
            except StateError as error:
                raise SolverError(str(error)) from error
            return msgspec.json.encode(result).decode()

        # All that led to the call names it, so a stored result never answers some other call.
        name = f"tool-{hashlib.sha256(msgspec.json.encode(self.transcript)).hexdigest()[:32]}"
        return msgspec.json.decode(await self._model.once(name, run), type=ToolResult)


def _step(call: ToolCall, result: ToolResult | None) -> dict[str, Any]:
    """The calls of the last reply have no result."""
    try:
        arguments = plain(call.parsed_arguments)  # a case cannot travel with a number of over 64 bits
    except ValueError:
        arguments = None
    return {
        "tool": call.name,
        "arguments": call.arguments if arguments is None else arguments,
        "result": result.text if result and not result.failed else None,
        "error": result.text if result and result.failed else None,
    }
