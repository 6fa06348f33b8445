"""One attempt over HTTP in any wire format, from the request's bytes to a scrubbed outcome."""

import asyncio
import math
from functools import partial
from typing import Any, Literal

import aiohttp
import msgspec
from yarl import URL

from evaluator.datasets.media_files import as_png
from evaluator.providers.base import Provider
from evaluator.providers.likelihood.base import MethodMaker
from evaluator.providers.likelihood.echoing import Echoing
from evaluator.providers.likelihood.forcing import Forcing
from evaluator.providers.likelihood.small_batches import SmallBatches
from evaluator.providers.rules import Asked
from evaluator.providers.scrubber import Scrubber
from evaluator.providers.transport.deadlines import Deadlines
from evaluator.providers.transport.http import (
    NETWORK_ERRORS,
    Chunks,
    Link,
    Sent,
    api_base,
    network_failure,
    read_body,
    under,
    within,
)
from evaluator.providers.wire.base import GarbledEventError, StreamReader, WireFormat
from evaluator.providers.wire.completions import Completions
from evaluator.providers.wire.extras import Extras, without
from evaluator.providers.wire.faults import heed_headers, unreadable
from evaluator.providers.wire.llamacpp import LlamaCpp
from evaluator.providers.wire.ollama import OllamaChat, OllamaGenerate
from evaluator.providers.wire.openai import OpenAI
from evaluator.providers.wire.queries import WireQuery
from evaluator.providers.wire.untrusted import as_object, as_objects, as_text, parse_json
from evaluator.providers.wire.usage_checks import fewest_tokens, vet
from evaluator.records.call import Allowance, Caveat, Failure, Fault, Reply, Request, ServerFacts
from evaluator.records.media import data_uri

INSPECT_TIMEOUT_S = 5.0
INSPECT_TIMEOUT = within(INSPECT_TIMEOUT_S)
_ONLY_TO_CONNECT = within(None)
_SIGNS_OF_A_RESTART = (Fault.UNREACHABLE, Fault.TRANSIENT, Fault.OVERLOADED)
_encode = msgspec.json.Encoder().encode


class RemoteProvider(Provider):
    def __init__(self, wire: WireFormat) -> None:
        super().__init__(connection := wire.connection)
        self.wire = wire
        self._chat_wire, self._plain_wire = _wires_of(wire)
        keys = [connection.key or "", *connection.replica_keys.values()]
        self.scrubber = Scrubber([*connection.secrets, *keys], connection.private)
        self._routes: dict[tuple[str, str, bool], tuple[Link, URL]] = {}
        self._deadlines = Deadlines(connection.timeout_s)
        self._extras = Extras(connection.asked_for, connection.optional)
        self._likelihood_method = method_for(wire)
        self._has_answered = False
        self._listed: dict[str, str | None] = {}
        self._maybe_restarted: set[str] = set()

    @property
    def self_hosted(self) -> bool:
        return self.wire.self_hosted

    @property
    def token_charging(self) -> Literal["upfront", "settled"]:
        return self.wire.token_charging

    @property
    def likelihood_method(self) -> MethodMaker | None:
        return self._likelihood_method

    @property
    def completes_text(self) -> bool:
        return self._plain_wire is not None

    @property
    def plain_route(self) -> str | None:
        return self._plain_wire.chat_route if self._plain_wire and self._plain_wire.at_root else None

    @property
    def marks_shared_starts(self) -> bool:
        return self.wire.marks_shared_starts

    def check(self, model: str, params: dict[str, Any]) -> list[str]:
        return self._wire_for(params).check(model, params)

    @property
    def doubtful_params(self) -> tuple[str, ...]:
        return self.wire.dialect.doubtful

    def why_not_shown(self, field: str) -> str | None:
        if field == "documents" and self.wire.self_hosted:
            return f"{self.wire.dialect.title} takes no PDFs; give their pages as images"
        return None

    def uri_of(self, name: str, content: bytes) -> str:
        if name.endswith(".webp") and not self.wire.dialect.reads_webp:
            return data_uri("image/png", as_png(content))
        return super().uri_of(name, content)

    def never_added(self, model: str, params: dict[str, Any]) -> tuple[str, ...]:
        return self.wire.dialect.plain_judge(Asked(self.wire.dialect.title, model, params))

    async def inspect(self, http: aiohttp.ClientSession, url: str, model: str) -> ServerFacts | Failure:
        async def fetch(route: str, posted: Any = None, /, *, at_root: bool = False, **query: str) -> tuple[int, bytes]:
            method, data = ("POST", _encode(posted)) if posted else ("GET", None)
            sent = self.request(http, url, method, route, data, query, INSPECT_TIMEOUT, at_root=at_root)
            async with sent as response:
                return response.status, await _body_if_any(response)

        try:
            found = await self.wire.read_facts(fetch, model)
        except TimeoutError:
            found = Failure(Fault.UNREACHABLE, f"no answer within {INSPECT_TIMEOUT_S:g} s")
        except NETWORK_ERRORS as error:
            found = network_failure(error, INSPECT_TIMEOUT_S)
            if found.fault is not Fault.BAD_KEY:
                found = Failure(Fault.UNREACHABLE, found.message)
        return self.scrubber.failure(found) if isinstance(found, Failure) else self.scrubber.facts(found)

    async def send(
        self, http: aiohttp.ClientSession, url: str, request: Request
    ) -> tuple[Reply | Failure, Allowance | None]:
        if url in self._maybe_restarted and (swapped := await self._check_weights(http, url, request.model)):
            return swapped, None
        extras = [] if request.query else [*self._extras.among(request), *self.wire.habits(request)]
        left_out = self._extras.to_leave_out(extras, request)
        outcome, allowance = await self._post(http, url, without(request, left_out) if left_out else request)
        if isinstance(outcome, Reply):
            self._has_answered = True
            if outcome.http_status == 200:
                self._extras.answered(extras, left_out)
            if left_out:
                outcome.caveats += [Caveat.LEFT_OUT.about(name) for name in sorted(left_out) if name in request.params]
            return outcome, allowance
        if trial := self._extras.next_trial(extras, request, left_out, outcome):
            request.left_out, request.tried = trial, (*request.tried, left_out)
            outcome.fault = Fault.ADJUSTED
            outcome.message += f"; asking again without {' and '.join(sorted(trial))}"
        elif outcome.fault is Fault.BAD_MODEL and self._has_answered and not (outcome.remedy or outcome.blind):
            outcome.guessed = True
        elif outcome.fault is Fault.THROTTLED and allowance and fewest_tokens(request) > (allowance.tokens or math.inf):
            outcome.fault = Fault.REJECTED
            outcome.message += "; the prompt is larger than a minute's quota"
        elif url in self.connection.checkpoints and outcome.fault in _SIGNS_OF_A_RESTART:
            self._maybe_restarted.add(url)
        return outcome, allowance

    def checked(self, outcome: Reply | Failure, request: Request, sent_bytes: int) -> Reply | Failure:
        """Against its request. It is not scrubbed yet."""
        vet(outcome, request, sent_bytes)
        if isinstance(outcome, Reply):
            self._wire_for(request.params).amend(outcome, request)
        if request.retry_blank and isinstance(outcome, Reply) and outcome.status == "ok" and not outcome.text.strip():
            outcome = Failure(Fault.TRANSIENT, "the reply is blank", usage=outcome.usage, billed_usd=outcome.billed_usd)
            outcome.maybe_billed = outcome.usage is None
        return outcome

    def request(
        self,
        http: aiohttp.ClientSession,
        url: str,
        method: str,
        route: str,
        data: bytes | aiohttp.FormData | None,
        query: dict[str, str] | None,
        timeout: aiohttp.ClientTimeout,
        *,
        at_root: bool = False,
    ) -> Sent:
        """To one of the API's routes, with the endpoint's key and headers."""
        link, address = self._routes.get((url, route, at_root)) or self._add_route(url, route, at_root)
        return link.request(http, method, address.update_query(query) if query else address, data, timeout)

    async def listed_models(
        self, http: aiohttp.ClientSession, url: str, timeout: aiohttp.ClientTimeout
    ) -> tuple[int, list[str]]:
        """The status of the server's answer, and its ids. Raises NETWORK_ERRORS."""
        async with self.request(http, url, "GET", "/models", None, None, timeout) as response:
            listing = as_object(parse_json(await read_body(response))) if response.status == 200 else {}
        return response.status, [as_text(each.get("id")) for each in as_objects(listing.get("data"))]

    async def _check_weights(self, http: aiohttp.ClientSession, url: str, model: str) -> Failure | None:
        """A server that has been down may come back with another checkpoint under the same name."""
        found, before = await self.inspect(http, url, model), self.connection.checkpoints[url]
        if isinstance(found, Failure):
            return found if found.fault is Fault.UNREACHABLE else None
        if found.checkpoint == before:
            self._maybe_restarted.discard(url)
        elif found.checkpoint:
            change = f"its weights were {before} and are now {found.checkpoint}"
            return self.scrubber.failure(Failure(Fault.BAD_MODEL, change, other_weights=True))
        return None

    async def _for_the_listed_model(self, http: aiohttp.ClientSession, url: str, request: Request) -> Request | Failure:
        if url not in self._listed:
            try:
                status, ids = await self.listed_models(http, url, within(self.connection.timeout_s))
            except NETWORK_ERRORS as error:
                return Failure(Fault.UNREACHABLE, network_failure(error, self.connection.timeout_s).message)
            if status != 200:
                return Failure(Fault.TRANSIENT, f"its list of models gives HTTP {status}", status)
            self._listed[url] = ids[0] if len(ids) == 1 else None
        return msgspec.structs.replace(request, model=self._listed[url] or request.model)

    async def _post(
        self, http: aiohttp.ClientSession, url: str, request: Request
    ) -> tuple[Reply | Failure, Allowance | None]:
        if self.connection.asks_the_listed_model:
            if isinstance(renamed := await self._for_the_listed_model(http, url, request), Failure):
                return self.scrubber.failure(renamed), None
            request = renamed
        wire, query = self._wire_for(request.params), request.query if isinstance(request.query, WireQuery) else None
        try:
            body = query.body(request.model, request.params) if query else wire.body_of(request)
            data = b"" if body is None else _encode(body)
        except (ValueError, TypeError, LookupError, AttributeError) as error:  # messages come from users' data
            cause = f"the request cannot be put in this API's form ({type(error).__name__}: {error})"
            return self.scrubber.failure(Failure(Fault.REJECTED, cause)), None
        route, at_root = (query.route, query.at_root) if query else (wire.chat_route, wire.at_root)
        method, about = ("POST", None) if data else ("GET", {"model": request.model})
        try:
            with self._deadlines as deadline:
                response = await self.request(
                    http, url, method, route, data or None, about, _ONLY_TO_CONNECT, at_root=at_root
                )
        except NETWORK_ERRORS as error:
            return self.scrubber.failure(network_failure(error, self.connection.timeout_s)), None
        try:
            outcome = await _receive(response, query or wire, deadline)
        except NETWORK_ERRORS as error:
            outcome = network_failure(error, self.connection.timeout_s, response.status)
        finally:
            response.release()
        allowance = self.wire.read_allowance(response.headers)
        outcome = self.checked(outcome, request, len(data))
        if isinstance(outcome, Reply):
            outcome.served_model = wire.served_model(response.headers) or outcome.served_model
            return self.scrubber.reply(outcome), allowance
        outcome.http_status = response.status
        heed_headers(outcome, response.headers)
        return self.scrubber.failure(outcome), allowance

    def _wire_for(self, params: dict[str, Any]) -> WireFormat:
        return self._plain_wire if self._plain_wire and params.get("chat") is False else self._chat_wire

    def _add_route(self, url: str, route: str, at_root: bool) -> tuple[Link, URL]:
        wire, connection = self.wire, self.connection
        key = (connection.replica_keys.get(url) or connection.key or "").strip()
        try:
            base = api_base(url, wire.chat_route, wire.vendor, versioned=wire.always_versioned or wire.self_hosted)
            link = Link(base, wire.api_headers(key), connection.headers)
        except ValueError as error:
            raise aiohttp.InvalidURL(url) from error
        return self._routes.setdefault((url, route, at_root), (link, under(base, route, without="/v1" * at_root)))


async def _receive(
    response: aiohttp.ClientResponse, reader: WireFormat | WireQuery[Any], deadline: float
) -> Reply | Failure:
    """Raises NETWORK_ERRORS."""
    if isinstance(reader, WireQuery):
        return reader.read_response(response.status, await read_body(response, deadline), response.headers)
    if response.status >= 300:
        failure = reader.read_error(response.status, await _body_if_any(response, deadline), response.headers)
        if response.status in (404, 405) and isinstance(failure, Failure):
            failure.message += f" (at {response.url.path}; check the model's id and the endpoint's url)"
        return failure
    if "text/event-stream" in response.headers.get("Content-Type", ""):
        return await _receive_stream(response, reader, deadline)
    return reader.read_body(await read_body(response, deadline))


async def _receive_stream(response: aiohttp.ClientResponse, wire: WireFormat, deadline: float) -> Reply | Failure:
    stream, chunks, at_start = StreamReader(wire), Chunks(response), True
    try:
        async with asyncio.timeout_at(deadline):
            while chunk := await chunks.next():
                if at_start and chunk.lstrip().startswith(b"{"):  # a whole body under a stream's label
                    return wire.read_body(chunk + await chunks.rest())
                at_start = at_start and chunk.isspace()
                if stream.feed(chunk):
                    break
            else:
                stream.close()
    except NETWORK_ERRORS:
        if stream.outcome() is None:  # after the finish reason, only the usage is lost
            raise
    except GarbledEventError:
        return stream.outcome() or unreadable("the stream holds an event that is not JSON")
    return stream.outcome() or unreadable("the stream ended without a finish reason")


async def _body_if_any(response: aiohttp.ClientResponse, deadline: float | None = None) -> bytes:
    try:
        return await read_body(response, deadline)
    except NETWORK_ERRORS:  # the status says enough
        return b""


def _wires_of(wire: WireFormat) -> tuple[WireFormat, WireFormat | None]:
    """That for chats, and that for plain completions."""
    plain, connection = Completions.beside(wire), wire.connection
    if plain and isinstance(wire, OpenAI) and "ollama" in (connection.vendor, connection.own_api):
        return OllamaChat(wire) if connection.own_api else wire, OllamaGenerate(plain)
    return wire, plain


def method_for(wire: WireFormat) -> MethodMaker | None:
    """Any server in OpenAI's format may echo, unless it is a known hosted one. Its first reply shows if it does."""
    if isinstance(wire, LlamaCpp):
        return partial(Forcing, batches=SmallBatches())
    if type(wire) is OpenAI and (wire.vendor is None or wire.self_hosted):
        return partial(Echoing, is_vllm=wire.connection.vendor == "vllm")
    return None
