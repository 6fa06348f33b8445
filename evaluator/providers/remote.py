"""What every API over HTTP shares: one attempt, from the request's bytes to a scrubbed outcome."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple, Protocol

import aiohttp
import msgspec
from multidict import CIMultiDict
from yarl import URL

from evaluator.providers.base import Connection, Provider
from evaluator.providers.faults import describe_body, heed_headers, inner_failure, status_failure, unreadable
from evaluator.providers.http import NETWORK_ERRORS, network_failure, proxy_for, read_body, read_chunks
from evaluator.providers.scrubber import Scrubber
from evaluator.providers.sse import EventReader
from evaluator.providers.untrusted import TOO_DEEP, Json, as_object, parse_json
from evaluator.providers.urls import api_base, under
from evaluator.providers.vendors import VENDORS
from evaluator.records.call import Allowance, Failure, Fault, Reply, Request, ServerFacts
from evaluator.version import __version__

INSPECT_TIMEOUT_S = 5.0
_CONNECT_TIMEOUT_S = 10
_LONGEST_UNSTREAMED = 8192
_encode = msgspec.json.Encoder().encode


class Stream(Protocol):
    """Adds a stream's events up to the body that the server would have sent whole."""

    @property
    def ended(self) -> bool:
        """No further event matters."""

    def add(self, event: Json) -> None: ...

    def body(self) -> Json | None:
        """None until a finish reason or an error has come."""


class _Route(NamedTuple):
    base: URL
    chat: URL
    proxy: URL | None


class RemoteProvider(Provider):
    """A subclass gives the format: its route, its headers, a request's body and how to read a reply."""

    chat_route: ClassVar[str]
    always_versioned: ClassVar[bool] = False
    """Whether the routes lie under /v1 even behind a path of the user's."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self.vendor = VENDORS.get(connection.vendor or "")
        self.scrubber = Scrubber([*connection.secrets, connection.key or ""])
        self._headers = CIMultiDict({"Content-Type": "application/json", "User-Agent": f"evaluator/{__version__}"})
        self._headers.update(self.api_headers((connection.key or "").strip()))
        self._headers.update(connection.headers)
        self._timeout = aiohttp.ClientTimeout(total=connection.timeout_s, sock_connect=_CONNECT_TIMEOUT_S)
        self._routes: dict[str, _Route] = {}

    @abstractmethod
    def api_headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def build_body(self, request: Request, params: Json, stream: bool) -> Json:
        """`params` is a copy of the request's, without nulls or `extra_body`, and may be used up."""

    def finish_body(self, body: Json) -> Json:
        """Add the defaults that `extra_body`, now merged in, has left open."""
        return body

    @abstractmethod
    def read_reply(self, body: Json) -> Reply | Failure | None:
        """None for a body that is not in this API's shape."""

    @abstractmethod
    def open_stream(self) -> Stream: ...

    @abstractmethod
    def read_allowance(self, headers: Mapping[str, str]) -> Allowance | None: ...

    @property
    def self_hosted(self) -> bool:
        return self.vendor is not None and self.vendor.self_hosted

    def streams(self, params: Json) -> bool:
        if self.connection.stream is not None:
            return self.connection.stream
        hosted = self.vendor is not None and not self.self_hosted
        return hosted and (params.get("max_tokens") or 0) > _LONGEST_UNSTREAMED

    async def inspect(self, http: aiohttp.ClientSession, url: str, model: str) -> ServerFacts | Failure:
        try:
            found = await self.read_facts(http, url, model)
        except TimeoutError:
            found = Failure(Fault.UNREACHABLE, f"no answer within {INSPECT_TIMEOUT_S:g} s")
        except NETWORK_ERRORS as error:
            found = network_failure(error, INSPECT_TIMEOUT_S)
            if found.fault is not Fault.BAD_KEY:
                found = Failure(Fault.UNREACHABLE, found.message)
        return self.scrubber.failure(found) if isinstance(found, Failure) else found

    async def read_facts(self, http: aiohttp.ClientSession, url: str, model: str) -> ServerFacts | Failure:
        """Any status will do: many servers lack this route, and many keys may not read it."""
        async with await self.get(http, url, under(self.route(url).base, "/models")):
            return ServerFacts()

    async def get(self, http: aiohttp.ClientSession, url: str, target: URL) -> aiohttp.ClientResponse:
        timeout = aiohttp.ClientTimeout(total=INSPECT_TIMEOUT_S, ceil_threshold=2 * INSPECT_TIMEOUT_S)
        proxy = self.route(url).proxy
        return await http.get(target, headers=self._headers, proxy=proxy, timeout=timeout, allow_redirects=False)

    def route(self, url: str) -> _Route:
        if url not in self._routes:
            try:
                base = api_base(url, self.chat_route, self.vendor, versioned=self.always_versioned or self.self_hosted)
                self._routes[url] = _Route(base, under(base, self.chat_route), proxy_for(base))
            except ValueError as error:
                raise aiohttp.InvalidURL(url) from error
        return self._routes[url]

    async def send(
        self, http: aiohttp.ClientSession, url: str, request: Request
    ) -> tuple[Reply | Failure, Allowance | None]:
        try:
            data = self._encode_request(request)
        except (ValueError, TypeError, LookupError, AttributeError) as error:  # messages come from users' data
            cause = f"the request cannot be put in this API's form ({type(error).__name__}: {error})"
            return self.scrubber.failure(Failure(Fault.REJECTED, cause)), None
        try:
            _, chat, proxy = self.route(url)
            response = await http.post(
                chat, data=data, headers=self._headers, proxy=proxy, timeout=self._timeout, allow_redirects=False
            )
        except NETWORK_ERRORS as error:
            return self.scrubber.failure(network_failure(error, self.connection.timeout_s)), None
        async with response:
            outcome = await self._receive(response)
        allowance = self.read_allowance(response.headers)
        if request.retry_blank and isinstance(outcome, Reply) and outcome.status == "ok" and not outcome.text.strip():
            outcome = Failure(Fault.TRANSIENT, "the reply is blank", usage=outcome.usage, billed_usd=outcome.billed_usd)
            outcome.maybe_billed = outcome.usage is None
        if isinstance(outcome, Reply):
            return self.scrubber.reply(outcome), allowance
        outcome.http_status = response.status
        heed_headers(outcome, response.headers)
        return self.scrubber.failure(outcome), allowance

    def _encode_request(self, request: Request) -> bytes:
        params = {name: value for name, value in request.params.items() if value is not None}
        extra = params.pop("extra_body", None)
        body = self.build_body(request, params, self.streams(params))
        return _encode(self.finish_body(_merge(body, extra) if extra else body))

    async def _receive(self, response: aiohttp.ClientResponse) -> Reply | Failure:
        try:
            if response.status >= 300:
                return await self.read_error(response)
            if "text/event-stream" in response.headers.get("Content-Type", ""):
                return await self._receive_stream(response)
            return self._interpret(await read_body(response))
        except NETWORK_ERRORS as error:
            return network_failure(error, self.connection.timeout_s, response.status)

    async def read_error(self, response: aiohttp.ClientResponse) -> Failure:
        try:
            body = await read_body(response)
        except NETWORK_ERRORS:  # the status says enough
            body = b""
        failure = status_failure(response.status, body, response.headers)
        if response.status in (404, 405):
            failure.message += f" (at {response.url.path}; check the model's id and the endpoint's url)"
        return failure

    def _interpret(self, data: bytes) -> Reply | Failure:
        if (body := parse_json(data)) is TOO_DEEP:
            cause = "the reply nests deeper than JSON can be read, about 1,000 levels; check the server"
            return Failure(Fault.REJECTED, cause, maybe_billed=True)
        if type(body) is list and body and (error := as_object(body[0]).get("error")):
            return inner_failure(error)
        if outcome := self.read_reply(as_object(body)):
            return outcome
        stream, events = self.open_stream(), EventReader()
        with suppress(_GarbledEventError):  # a gateway may have mislabelled a stream
            _feed(stream, events.feed(data) + events.close())
        return self._stream_outcome(stream) or unreadable(f"expected a chat reply, got {describe_body(data)}")

    async def _receive_stream(self, response: aiohttp.ClientResponse) -> Reply | Failure:
        stream, events = self.open_stream(), EventReader()
        chunks, at_start = read_chunks(response), True
        try:
            async for chunk in chunks:
                if at_start and chunk.lstrip().startswith(b"{"):  # a whole body under a stream's label
                    return self._interpret(b"".join([chunk, *[rest async for rest in chunks]]))
                at_start = at_start and chunk.isspace()
                if _feed(stream, events.feed(chunk)):
                    break
            else:
                _feed(stream, events.close())
        except NETWORK_ERRORS:
            if stream.body() is None:  # after the finish reason, only the usage is lost
                raise
        except _GarbledEventError:
            if stream.body() is None:
                return unreadable("the stream holds an event that is not JSON")
        return self._stream_outcome(stream) or unreadable("the stream ended without a finish reason")

    def _stream_outcome(self, stream: Stream) -> Reply | Failure | None:
        body = stream.body()
        return None if body is None else self.read_reply(body)


class _GarbledEventError(Exception):
    """Skipping the event would leave a hole in the answer."""


def _feed(stream: Stream, events: list[bytes]) -> bool:
    """Return whether the stream is over."""
    for data in filter(None, map(bytes.strip, events)):
        if data == b"[DONE]":
            return True
        if (event := parse_json(data)) in (None, TOO_DEEP):
            raise _GarbledEventError
        stream.add(as_object(event))
        if stream.ended:
            return True
    return False


def _merge(body: Any, extra: Any) -> Any:
    """`extra` wins, but an object keeps the keys that it leaves out."""
    if isinstance(body, dict) and isinstance(extra, dict):
        return body | {name: _merge(body.get(name), value) for name, value in extra.items()}
    return extra
