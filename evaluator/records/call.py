"""What goes into one HTTP attempt and what comes out of it, in no provider's format."""

import json
from decimal import Decimal
from enum import StrEnum
from typing import Any, Literal, TypeAlias

import msgspec

from evaluator.records.media_tokens import USUAL_BYTES_A_TOKEN, prompt_bytes
from evaluator.records.message import Message, ToolCall

Role: TypeAlias = str
"""`generation`, `judge`, SOLVER_JUDGE, or a name in the job's `roles`."""
SOLVER_JUDGE = "solver_judge"
"""The judge where a solver calls it. That is part of what an answer costs, and not of its scoring."""

CAP_NAMES = ("max_completion_tokens", "max_output_tokens", "max_tokens")
_CHAT_TEMPLATE_TOKENS = 256
_TOOL_PREAMBLE_TOKENS = 1024


class Query(msgspec.Struct, tag=True):
    """A request that is no chat, such as for a text's tokens. Its provider defines it, and its reply's `data`."""

    def size(self) -> "CallSize":
        """Unless a kind says otherwise, the model does no work for it."""
        return FREE


class SampleFacts(msgspec.Struct):
    """For an application, which may go by more than the messages."""

    id: str
    session: str
    """Unlike the id, it is another in each run."""
    case: Any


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
    left_out: frozenset[str] = frozenset()
    """The extras of our own that the next attempt does without. The provider keeps this and `tried`."""
    tried: tuple[frozenset[str], ...] = ()
    query: Query | None = None
    """In place of `messages`."""
    draw: int = 0
    """How many times its sample has made this very request before."""
    sample: "SampleFacts | None" = None
    """Only for a provider that `reads_the_sample`."""
    will_grow: bool = False
    """The sample's next request will start with this one."""
    cookies: dict[str, str] | None = None
    """Its conversation's, which a provider that `keeps_cookies` sends and updates. They are never stored."""

    def size(self) -> "CallSize":
        return self.query.size() if self.query else CallSize.of(self.params, prompt_bytes(self.messages, self.model))


def shaping(params: dict[str, Any]) -> dict[str, Any]:
    """The parameters that shape an answer. A tier changes only its price and its speed."""
    return (
        {key: value for key, value in params.items() if key != "service_tier"} if "service_tier" in params else params
    )


def has_stop(params: dict[str, Any]) -> bool:
    return bool(params.get("stop") or params.get("extra_body", {}).get("stop"))


class CallSize(msgspec.Struct, array_like=True, frozen=True):
    """What the limits and the budget must know of a request."""

    prompt_bytes: int
    """With its tools and schemas. A picture counts as a text of as many tokens."""
    cap: int | None
    """The most output tokens."""
    added_tokens: int
    """The most that a server puts around the prompt."""

    @classmethod
    def of(cls, params: dict[str, Any], message_bytes: int = 0) -> "CallSize":
        extra = params.get("extra_body", {})
        cap = next(filter(None, map(extra.get, CAP_NAMES)), params.get("max_tokens"))
        schemas = [params[key] for key in ("tools", "response_format", "extra_body") if key in params]
        return cls(
            message_bytes + (len(json.dumps(schemas)) if schemas else 0),
            cap * extra.get("n", 1) if isinstance(cap, int) else None,
            _CHAT_TEMPLATE_TOKENS + (_TOOL_PREAMBLE_TOKENS if "tools" in params else 0),
        )

    @classmethod
    def of_tokens(cls, prompt: int, cap: int) -> "CallSize":
        return cls(prompt * USUAL_BYTES_A_TOKEN, cap, 0)

    def plus(self, message_bytes: int) -> "CallSize":
        return CallSize(self.prompt_bytes + message_bytes, self.cap, self.added_tokens)


FREE = CallSize(1, 1, 0)
"""The least size. A cap of 0 would read as no cap."""


class Usage(msgspec.Struct, array_like=True, frozen=True):
    """Inclusive totals: the cache counts lie inside `input_tokens`, and reasoning inside `output_tokens`."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    """The part of `cache_write_tokens` that is kept for an hour."""
    reasoning_tokens: int = 0
    web_searches: int = 0
    """Those that the vendor made for the model, and charges for."""


class Timings(msgspec.Struct, array_like=True, frozen=True):
    """How long the server says that it worked, without waiting or the network."""

    prompt_s: float
    generation_s: float


class Caveat(StrEnum):
    """What a reader of the results should know of a call. It is stored, perhaps with a colon and a detail."""

    CUT_PROMPT = "cut_prompt"
    IMPOSSIBLE_BILL = "impossible_bill"
    LEFT_OUT = "left_out"

    def about(self, detail: str) -> str:
        return f"{self}:{detail}"

    @classmethod
    def read(cls, stored: str) -> "tuple[Caveat | None, str]":
        """The kind, which is None if a later release added it, and the detail."""
        kind, _, detail = stored.partition(":")
        return next((each for each in cls if each == kind), None), detail


class Reply(msgspec.Struct, kw_only=True, omit_defaults=True):
    text: str
    """The visible answer, without reasoning."""
    status: Literal["ok", "truncated", "refused"] = "ok"
    reasoning: str | None = None
    finish_reason: str | None = None
    """The provider's own word."""
    tool_calls: list[ToolCall] = []
    reasoning_items: dict[str, Any] | None = None
    """What the vendor needs back with the results of `tool_calls`, as further keys of the assistant's turn.

    Under `tool_calls` it may list further keys for each call.
    """
    logprobs: list[dict[str, Any]] | None = None
    """One entry a token, in OpenAI's form."""
    usage: Usage | None = None
    """None when the server reported none."""
    billed_usd: Decimal | None = None
    """The provider's own figure for this call, where it gives one."""
    served_model: str | None = None
    """The model version that the server says answered."""
    service_tier: str | None = None
    http_status: int = 200
    """A refusal, or a reply cut off by its cap, may come as an error."""
    maybe_billed: bool = False
    """Such an error tells no usage, though the model may have run."""
    may_be_a_ban: bool = False
    """A refusal in the words that a suspended account gets for every prompt."""
    caveats: list[str] = []
    timings: Timings | None = None
    data: Any = None
    """The answer to a Query, as JSON."""
    retrieval_context: list[str] | None = None
    """The passages that an application says it drew on."""
    has_cookies: bool = False
    """Its conversation cannot go on without them."""

    @property
    def had_its_prompt_cut(self) -> bool:
        return Caveat.CUT_PROMPT in self.caveats


_decode_reply = msgspec.msgpack.Decoder(Reply).decode


def own_copy(reply: Reply) -> Reply:
    """For users' code. The original may still be on its way to the tables and the cache."""
    return _decode_reply(msgspec.msgpack.encode(reply))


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
    ADJUSTED = "adjusted"
    """The server may have refused something that we added: asked again at once, and the sample keeps its attempts."""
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
    recognised: bool = False
    """Its code or its wording is a known one."""
    guessed: bool = False
    """Only the status speaks for a fault that would stop a model, so this one request may be the cause."""
    daily: bool = False
    """What is spent is one model's quota for the day, and not the account's money."""
    unsupported: str = ""
    """The parameter that the error's own fields call unsupported."""
    caveats: list[str] = []
    other_weights: bool = False
    """Set with BAD_MODEL when its server has come back with another checkpoint."""
    banned: bool = False
    """Set with BAD_MODEL when the vendor refuses every prompt."""
    too_long: bool = False
    """Set with REJECTED when the prompt does not fit the model's context."""
    remedy: str | None = None
    """Set with BAD_MODEL when the model is there, but its server cannot do what is asked."""
    blind: bool = False
    """Set with BAD_MODEL when the model takes no pictures or documents."""


class NoReplyError(Exception):
    """A request got no reply, retries included. Without a `failure`, it was never allowed to start."""

    def __init__(self, failure: Failure | None) -> None:
        super().__init__(failure.message if failure else "it has stopped, or the budget has")
        self.failure = failure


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
    checkpoint: str | None = None
    """The path or digest of its weights, which may change while their name stays."""
    loads_from_a_path: bool = False
    """Then other weights may be written there."""
    fingerprint: list[dict[str, float]] | None = None
    """The likeliest tokens after a few texts, with their log-probabilities. This alone takes calls."""
    fingerprint_failure: str | None = None
    """Why a server that should give one gave none. One that has no way to leaves `fingerprint` empty."""
    weights_bytes: int | None = None
    models_at_once: int | None = None
    """How many models it keeps loaded, if it unloads one for another."""
    own_api: str | None = None
    """The vendor whose own routes it has beside OpenAI's, and is better asked on."""
    build: str | None = None
    drops_tools: bool = False
    """Its chat template leaves out the tools of a request."""
    drops_effort: bool = False
    """Its chat template has no use for a reasoning effort."""
    opens_thinking_under: dict[str, Any] | None = None
    """The settings with which its chat template was seen to open the model's thinking."""
    why_blind: str | None = None
    """Set if it cannot see pictures, with the remedy."""
