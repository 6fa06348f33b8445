"""What goes into one HTTP attempt and what comes out of it, in no provider's format."""

from decimal import Decimal
from enum import StrEnum
from typing import Any, Literal

import msgspec

from evaluator.records.case import Message


class Request(msgspec.Struct):
    model: str
    """The id on the wire."""
    messages: list[Message]
    params: dict[str, Any]
    """Only what the user set, under the job file's names. Shared between requests: never change it."""
    repeat: int = 0
    case_id: str = ""
    suite: str = ""
    turn: int = 0
    """How many times a serial run would have sent this prompt before."""
    retry_blank: bool = False


class Usage(msgspec.Struct, array_like=True, frozen=True):
    """Inclusive totals: the cache counts lie inside `input_tokens`, and reasoning inside `output_tokens`."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    """The part of `cache_write_tokens` that is kept for an hour."""
    reasoning_tokens: int = 0


class ToolCall(msgspec.Struct):
    name: str
    arguments: str
    """As the model wrote them, so possibly not valid JSON."""
    id: str = ""


class Reply(msgspec.Struct, kw_only=True, omit_defaults=True):
    text: str
    """The visible answer, without reasoning."""
    status: Literal["ok", "truncated", "refused"] = "ok"
    reasoning: str | None = None
    finish_reason: str | None = None
    """The provider's own word."""
    tool_calls: list[ToolCall] = []
    logprobs: list[dict[str, Any]] | None = None
    """One entry a token, in OpenAI's form."""
    usage: Usage | None = None
    """None when the server reported none."""
    billed_usd: Decimal | None = None
    """The provider's own figure for this call, where it gives one."""
    served_model: str | None = None
    """The model version that the server says answered."""
    service_tier: str | None = None


class Fault(StrEnum):
    """Why a call failed. The class alone decides what happens next."""

    TRANSIENT = "transient"
    """A 5xx, a reset, a cut body, a page of HTML: retried."""
    TIMEOUT = "timeout"
    """No whole reply in time: retried, but less often, as each try may be billed."""
    OVERLOADED = "overloaded"
    """The server has too much open: retried, with less concurrency if it goes on."""
    THROTTLED = "throttled"
    """A rate limit: the quota pauses, and the sample keeps its attempts."""
    UNREACHABLE = "unreachable"
    """No connection, or a model still loading: the replica is set aside, and the sample keeps its attempts."""
    REJECTED = "rejected"
    """This request can never succeed: the sample fails."""
    BAD_MODEL = "bad_model"
    """The model is unknown or not allowed: that model stops."""
    BAD_KEY = "bad_key"
    """The endpoint stops."""
    NO_CREDIT = "no_credit"
    """The endpoint stops."""


class Failure(msgspec.Struct, omit_defaults=True):
    fault: Fault
    message: str
    """One line, free of secrets."""
    http_status: int | None = None
    retry_after_s: float | None = None
    maybe_billed: bool = False
    """The server may have done the work without our seeing its usage: a timeout, a reset, a cut body."""
    usage: Usage | None = None
    """Set when the failed reply still reported its final usage."""
    billed_usd: Decimal | None = None


class Allowance(msgspec.Struct, array_like=True, frozen=True):
    """The limits that a reply's headers announce, for each minute."""

    requests: float | None = None
    tokens: float | None = None
    input_tokens: float | None = None
    output_tokens: float | None = None


class ServerFacts(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What a server says of itself, at no cost."""

    loading: bool = False
    slots: int | None = None
    context: int | None = None
    """Tokens for each slot."""
    sampling_defaults: dict[str, Any] = {}
    """What applies where a request is silent, under the job file's names."""
    weights: str | None = None
    """The name of the file that it serves."""
    build: str | None = None
