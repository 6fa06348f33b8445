"""Reads a chat completion, whole or streamed."""

import re
from collections import defaultdict
from decimal import Decimal
from typing import Any, Literal

from evaluator.providers.wire.faults import read_inner_error, with_usage
from evaluator.providers.wire.untrusted import (
    IMPOSSIBLE,
    Json,
    as_arguments,
    as_count,
    as_logprob,
    as_money,
    as_object,
    as_objects,
    as_text,
    parse_json,
)
from evaluator.records.call import Failure, Fault, Reply, Timings, Usage
from evaluator.records.message import CLOSED_ITS_THINKING, ToolCall
from evaluator.records.reasoning import began_inside_thinking, split_reasoning
from evaluator.unicode import repaired

_STATUS: dict[str, Literal["truncated", "refused"]] = {
    "length": "truncated",
    "max_tokens": "truncated",
    "model_length": "truncated",
    "content_filter": "refused",
}
_FAILED = {"error": Fault.TRANSIENT, "abort": Fault.TRANSIENT, "insufficient_system_resource": Fault.OVERLOADED}
_GEMINI_TAG = re.compile(r"<(/?)thought>")
_LONGEST_MS = 10**9
_TICKS_A_DOLLAR = 10**10
_CONTENT = (str, list, type(None))
_BESIDE_THE_TEXT = ("reasoning_details", "refusal", "tool_calls", "function_call")
_TOTALS = frozenset(["prompt_tokens", "completion_tokens", "total_tokens"])
_REASONING_KEYS = ("reasoning_details", "reasoning_content", "reasoning")


def read_completion(body: Json) -> Reply | Failure | None:
    choice = choices[0] if (choices := as_objects(body.get("choices"))) else {}
    finish = as_text(choice.get("finish_reason"))
    usage = read_usage(body)
    if error := body.get("error") or choice.get("error"):
        return with_usage(read_inner_error(error), usage)
    if finish in _FAILED:
        cause = f"the reply broke off with finish reason '{finish}'"
        return with_usage(Failure(_FAILED[finish], cause, maybe_billed=True), usage)
    status = _STATUS.get(finish.partition(":")[0].lower())  # Gemini adds the filter's cause
    message = as_object(choice.get("message"))
    content = message.get("content")
    if not isinstance(content, _CONTENT) or not (message or status):
        return None
    text, reasoning = _texts(message)
    refusal, tool_calls = "", []
    if type(content) is list or any(map(message.get, _BESIDE_THE_TEXT)):
        reasoning = reasoning or _reasoning_details(message)
        refusal, tool_calls = _refusal(message), _tool_calls(message)
    if not (finish or text or reasoning or refusal or tool_calls):
        return None
    whole = _GEMINI_TAG.sub(r"<\1think>", text) if text.startswith("<thought>") else text
    text, tagged = split_reasoning(whole)
    if text is not whole and finish == "stop" and began_inside_thinking(whole):
        finish = CLOSED_ITS_THINKING
    return Reply(
        text=text or refusal,
        status="refused" if refusal else status or "ok",
        reasoning=f"{reasoning}\n{tagged}" if reasoning and tagged else reasoning or tagged,
        finish_reason=finish or None,
        tool_calls=tool_calls,
        reasoning_items=_reasoning_items(message) if tool_calls else None,
        logprobs=[*map(read_logprob, _logprob_entries(choice))] or None if choice.get("logprobs") else None,
        usage=usage,
        timings=read_timings(body) if "timings" in body else None,
        billed_usd=stated_bill(as_object(body.get("usage"))),
        served_model=as_text(body.get("model")) or None,
        service_tier=as_text(body.get("service_tier")) or None,
    )


def _texts(message: Json) -> tuple[str, str]:
    """The content and the reasoning of a message or a delta."""
    content = message.get("content")
    reasoning = as_text(message.get("reasoning_content")) or as_text(message.get("reasoning"))
    if type(content) is not list:
        return as_text(content), reasoning
    parts = as_objects(content)
    thoughts = [part.get("thinking") or part.get("text") for part in parts if _is_thought(part)]
    answer = [part for part in content if not _is_thought(as_object(part))]
    return _flatten(answer), reasoning + "".join(map(_flatten, thoughts))


def _reasoning_details(message: Json) -> str:
    details = as_objects(message.get("reasoning_details"))
    return "\n".join(filter(None, (as_text(each.get("text")) or as_text(each.get("summary")) for each in details)))


def _is_thought(part: Json) -> bool:
    return part.get("type") in ("thinking", "reasoning")


def _flatten(parts: Any) -> str:
    if type(parts) is not list:
        return as_text(parts)
    return "".join(as_text(part) or as_text(as_object(part).get("text")) for part in parts)


def _refusal(message: Json) -> str:
    in_parts = (as_text(part.get("refusal")) for part in as_objects(message.get("content")))
    return as_text(message.get("refusal")) or "".join(in_parts)


def _tool_calls(message: Json) -> list[ToolCall]:
    calls = as_objects(message.get("tool_calls"))
    if legacy := as_object(message.get("function_call")):
        calls = calls or [{"function": legacy}]
    return [_tool_call(call) for call in calls]


def _tool_call(call: Json) -> ToolCall:
    function = as_object(call.get("function"))
    return ToolCall(as_text(function.get("name")), as_arguments(function.get("arguments")), as_text(call.get("id")))


def _reasoning_items(message: Json) -> Json | None:
    """Each goes back under the name that it came by. Gemini signs its thinking on the calls themselves."""
    items: Json = next(({key: message[key]} for key in _REASONING_KEYS if message.get(key)), {})
    signed = [_signature(call) for call in as_objects(message.get("tool_calls"))]
    return (items | {"tool_calls": signed} if any(signed) else items) or None


def _signature(call: Json) -> Json:
    return {"extra_content": extra} if (extra := as_object(call.get("extra_content"))) else {}


def _logprob_entries(choice: Json) -> list[Json]:
    return as_objects(as_object(choice.get("logprobs")).get("content"))


def read_logprob(entry: Json) -> Json:
    return _token(entry) | {"top_logprobs": [_token(other) for other in as_objects(entry.get("top_logprobs"))]}


def _token(entry: Json) -> Json:
    """Servers write zero probability as null, minus infinity or the lowest float32, and not all of those are JSON."""
    logprob = as_logprob(entry.get("logprob"))
    octets = entry.get("bytes")
    are_bytes = type(octets) is list and all(type(octet) is int and 0 <= octet < 256 for octet in octets)
    return {
        "token": repaired(as_text(entry.get("token"))),
        "logprob": IMPOSSIBLE if logprob is None else logprob,
        "bytes": octets if are_bytes else None,
    }


def stated_bill(usage: Json) -> Decimal | None:
    """xAI's, which includes its own tools, or Perplexity's, which is mostly a fee for the request."""
    if "cost_in_usd_ticks" in usage and (ticks := as_money(usage["cost_in_usd_ticks"], _TICKS_A_DOLLAR)):
        return ticks
    return as_money(as_object(usage["cost"]).get("total_cost")) if "cost" in usage else None


def read_timings(body: Json) -> Timings | None:
    """llama-server's."""
    if not (given := as_object(body.get("timings"))):
        return None
    spans: list[Any] = [given.get("prompt_ms"), given.get("predicted_ms")]
    known = all(type(each) in (int, float) and 0 <= each < _LONGEST_MS for each in spans)
    return Timings(spans[0] / 1000, spans[1] / 1000) if known else None


def read_usage(body: Json) -> Usage | None:
    usage = as_object(body.get("usage")) or as_object(as_object(body.get("x_groq")).get("usage"))
    inputs, stated = as_count(usage.get("prompt_tokens")), as_count(usage.get("completion_tokens"))
    total = as_count(usage.get("total_tokens"))
    if inputs is None or (stated is None and (total is None or total < inputs)):
        return None
    outputs = stated or 0
    if total and total - inputs > outputs:  # Gemini counts thinking in the total alone
        outputs = total - inputs
    if not inputs and not outputs:  # a placeholder: no real call is empty
        return None
    hidden = 0 if stated is None else outputs - stated
    if usage.keys() <= _TOTALS and "timings" not in body:
        return Usage(inputs, outputs, reasoning_tokens=hidden)
    details = as_object(usage.get("prompt_tokens_details"))
    cached = (
        as_count(details.get("cached_tokens"))
        or as_count(usage.get("prompt_cache_hit_tokens"))
        or as_count(usage.get("num_cached_tokens"))
        or min(as_count(as_object(body.get("timings")).get("cache_n")) or 0, inputs)
    )
    if cached > inputs:  # Grok on Azure counts them apart
        inputs += cached
    written = min(as_count(details.get("cache_write_tokens")) or 0, inputs - cached)
    reasoning = as_count(as_object(usage.get("completion_tokens_details")).get("reasoning_tokens"))
    return Usage(inputs, outputs, cached, written, reasoning_tokens=min(reasoning or hidden, outputs))


class CompletionStream:
    def __init__(self) -> None:
        self.ended = False
        self._body: Json = {}
        self._finish = ""
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)
        self._calls: list[ToolCall] = []
        self._open_calls: dict[int | None, ToolCall] = {}
        self._named_again: dict[int | None, Json] = {}
        self._signatures: dict[int, Json] = {}
        self._reasoning_key = "reasoning"
        self._details: list[Json] = []
        self._logprobs: list[Json] = []

    def add(self, event: Json) -> None:
        for name in ("model", "service_tier", "usage", "timings", "error"):
            if event.get(name):
                self._body[name] = event[name]
        if as_object(event.get("x_groq")).get("usage"):
            self._body["x_groq"] = event["x_groq"]
        for choice in as_objects(event.get("choices")):
            if not choice.get("index"):
                self._add_choice(choice)
        self.ended = "error" in self._body

    def _add_choice(self, choice: Json) -> None:
        delta = as_object(choice.get("delta"))
        for name, piece in zip(("content", "reasoning", "refusal"), (*_texts(delta), _refusal(delta)), strict=True):
            if piece:
                self._pieces[name].append(piece)
        if delta.get("reasoning_content"):
            self._reasoning_key = "reasoning_content"
        for detail in as_objects(delta.get("reasoning_details")):
            self._add_detail(detail)
        for fragment in as_objects(delta.get("tool_calls")):
            self._add_call(fragment)
        self._logprobs += _logprob_entries(choice)
        self._finish = as_text(choice.get("finish_reason")) or self._finish
        if choice.get("error"):
            self._body["error"] = choice["error"]

    def _add_detail(self, piece: Json) -> None:
        """Text and summaries come in pieces, and a signature ends them."""
        last = self._details[-1] if self._details else {}
        field = "summary" if piece.get("type") == "reasoning.summary" else "text"
        same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
        if same and field in last and not last.get("signature"):
            joined = as_text(last[field]) + as_text(piece.get(field))
            last |= {key: value for key, value in piece.items() if value} | {field: joined}
        else:
            self._details.append(piece)

    def _add_call(self, fragment: Json) -> None:
        part = _tool_call(fragment)
        index = as_count(fragment.get("index"))
        call = self._open_calls.get(index)
        # Some servers give every call the same index and id, or none. Others repeat the name with each piece.
        if call and part.name and _has_whole_arguments(call):
            self._named_again[index] = fragment
        opening = self._named_again.pop(index, None) if part.arguments.strip() else None
        if call is None or opening or _names_another(part, call, index):
            self._named_again.pop(index, None)
            if opening:
                fragment = opening | fragment
                part.name, part.id = _tool_call(opening).name, part.id or _tool_call(opening).id
            call = self._open_calls[index] = self._open_calls[None] = ToolCall("", "")
            self._calls.append(call)
        call.name, call.id = call.name or part.name, call.id or part.id
        call.arguments += part.arguments
        if signature := _signature(fragment):
            self._signatures[id(call)] = signature

    def body(self, *, done: bool) -> Json | None:
        # Some servers give no finish reason. Their usage and [DONE] still show that nothing is missing.
        if not (self._finish or self.ended or (done and read_usage(self._body))):
            return None
        message: Json = {name: "".join(pieces) for name, pieces in self._pieces.items()}
        message[self._reasoning_key] = message.pop("reasoning", None)
        message["reasoning_details"] = self._details
        message["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
            | self._signatures.get(id(call), {})
            for call in self._calls
        ]
        choice = {"message": message, "finish_reason": self._finish, "logprobs": {"content": self._logprobs}}
        return self._body | {"choices": [choice]}


def _names_another(part: ToolCall, call: ToolCall, index: int | None) -> bool:
    if not (part.name and call.name):
        return False
    return part.name != call.name or (part.id != call.id if part.id else index is None)


def _has_whole_arguments(call: ToolCall) -> bool:
    return call.arguments.rstrip().endswith("}") and type(parse_json(repaired(call.arguments).encode())) is dict
