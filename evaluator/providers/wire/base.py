"""What a wire format is. It is pure, so live HTTP and a provider's batch can both use it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol

from evaluator.providers.base import Connection
from evaluator.providers.rules import Asked, warnings_of
from evaluator.providers.vendors import UNKNOWN, VENDORS, Vendor
from evaluator.providers.wire.extras import Habit
from evaluator.providers.wire.faults import describe_body, read_error, read_inner_error, unreadable
from evaluator.providers.wire.sse import EventReader
from evaluator.providers.wire.untrusted import TOO_DEEP, Json, as_object, parse_json
from evaluator.records.call import Allowance, Failure, Fault, Reply, Request, ServerFacts, has_stop
from evaluator.records.message import CLOSED_ITS_THINKING

_LONGEST_UNSTREAMED = 8192


class Stream(Protocol):
    """Adds a stream's events up to the body that the server would have sent whole."""

    @property
    def ended(self) -> bool:
        """No further event matters."""

    def add(self, event: Json) -> None: ...

    def body(self, *, done: bool) -> Json | None:
        """None until the reply is known to be whole. `done` says that the server has sent [DONE]."""


class Fetch(Protocol):
    async def __call__(
        self, route: str, posted: Json | None = None, /, *, at_root: bool = False, **query: str
    ) -> tuple[int, bytes]:
        """The status and body of a GET or a POST, below the API's base or, `at_root`, beside its /v1."""


class WireFormat(ABC):
    """A subclass gives its route, its headers, a request's body and how to read a reply."""

    chat_route: ClassVar[str]
    at_root: ClassVar[bool] = False
    """Whether that route lies beside /v1, and not below it."""
    own_vendor: ClassVar[str | None] = None
    """The vendor whose rules hold wherever this API is spoken."""
    usual_vendor: ClassVar[str | None] = None
    """Who is meant if an endpoint names no vendor, where that is not the API's namesake."""
    option_names: ClassVar[tuple[str, ...]] = ()
    """The endpoint keys that only this API takes."""
    always_versioned: ClassVar[bool] = False
    """Whether the routes lie under /v1 even behind a path of the user's."""
    token_charging: ClassVar[Literal["upfront", "settled"]] = "upfront"
    marks_shared_starts: ClassVar[bool] = False

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.vendor = VENDORS.get(connection.vendor or "")
        self.dialect = _dialect(self.own_vendor, self.vendor)
        """Whose names and rules for parameters apply."""
        self._hosted = self.vendor is not None and not self.self_hosted

    @abstractmethod
    def api_headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def build_body(self, request: Request, params: Json, stream: bool) -> Json:
        """`params` is a copy of the request's, without nulls or `extra_body`, and may be used up."""

    @abstractmethod
    def read_reply(self, body: Json) -> Reply | Failure | None:
        """None for a body that is not in this API's shape."""

    @abstractmethod
    def open_stream(self) -> Stream: ...

    @abstractmethod
    def read_allowance(self, headers: Mapping[str, str]) -> Allowance | None: ...

    def check(self, model: str, params: Json) -> list[str]:
        """As in Provider."""
        return warnings_of(self.dialect.rules, Asked(self.dialect.title, model, params))

    def habits(self, request: Request) -> list[str]:
        """The choices of ours in this request that a server may refuse."""
        return [Habit.STREAM] if self.connection.stream is None and self.streams(request.params) else []

    def finish_body(self, body: Json) -> Json:
        """Add the defaults that `extra_body`, now merged in, has left open."""
        return body

    def amend(self, reply: Reply, request: Request) -> None:
        """Put right what only the request can show."""
        if reply.finish_reason == CLOSED_ITS_THINKING and not has_stop(request.params):
            reply.finish_reason = "stop"

    def served_model(self, headers: Mapping[str, str]) -> str | None:
        """Where a header knows better than the body."""
        return None

    def read_error(self, status: int, body: bytes, headers: Mapping[str, str]) -> Reply | Failure:
        return read_error(status, body, headers)

    async def read_facts(self, fetch: Fetch, model: str) -> ServerFacts | Failure:
        """Any status will do: many servers lack this route, and many keys may not read it."""
        await fetch("/models")
        return ServerFacts()

    @cached_property
    def self_hosted(self) -> bool:
        return self.vendor is not None and self.vendor.self_hosted

    def streams(self, params: Json) -> bool:
        if self.connection.stream is not None:
            return self.connection.stream
        return self._hosted and (params.get("max_tokens") or 0) > _LONGEST_UNSTREAMED

    def body_of(self, request: Request) -> Json:
        params = request.params.copy()
        if None in params.values():
            params = {name: value for name, value in params.items() if value is not None}
        extra = params.pop("extra_body", None)
        body = self.build_body(request, params, self.streams(params) and Habit.STREAM not in request.left_out)
        return self.finish_body(_merge(body, extra) if extra else body)

    def read_body(self, data: bytes) -> Reply | Failure:
        """The whole body of a reply whose status is a success."""
        if (body := parse_json(data)) is TOO_DEEP:
            cause = "the reply nests deeper than JSON can be read, about 1,000 levels; check the server"
            return Failure(Fault.REJECTED, cause, maybe_billed=True)
        if type(body) is list and body and (error := as_object(body[0]).get("error")):
            return read_inner_error(error)
        if outcome := self.read_reply(as_object(body)):
            return outcome
        stream = StreamReader(self)
        with suppress(GarbledEventError):  # a gateway may have mislabelled a stream
            if not stream.feed(data):
                stream.close()
        return stream.outcome() or unreadable(f"expected a chat reply, got {describe_body(data)}")


class GarbledEventError(Exception):
    """Skipping the event would leave a hole in the answer."""


class StreamReader:
    """Reads a streamed reply from its bytes, as they come."""

    def __init__(self, wire: WireFormat) -> None:
        self._wire, self._stream, self._events = wire, wire.open_stream(), EventReader()
        self._done = False

    def feed(self, chunk: bytes) -> bool:
        """Return whether the stream is over."""
        return self._add(self._events.feed(chunk))

    def close(self) -> bool:
        return self._add(self._events.close())

    def outcome(self) -> Reply | Failure | None:
        """None until a finish reason or an error has come."""
        body = self._stream.body(done=self._done)
        return None if body is None else self._wire.read_reply(body)

    def _add(self, events: list[bytes]) -> bool:
        for data in filter(None, map(bytes.strip, events)):
            if data == b"[DONE]":
                self._done = True
                return True
            if (event := parse_json(data)) in (None, TOO_DEEP):
                raise GarbledEventError
            self._stream.add(as_object(event))
            if self._stream.ended:
                return True
        return False


def _dialect(own: str | None, vendor: Vendor | None) -> Vendor:
    if own:
        return VENDORS[own]
    if vendor and vendor.api != UNKNOWN.api:  # its rules are for its own API, and this is a compatible route
        return replace(vendor, rules=())
    return vendor or UNKNOWN


def _merge(body: Any, extra: Any) -> Any:
    """`extra` wins, but an object keeps the keys that it leaves out."""
    if isinstance(body, dict) and isinstance(extra, dict):
        return body | {name: _merge(body.get(name), value) for name, value in extra.items()}
    return extra
