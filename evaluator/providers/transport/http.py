"""The HTTP client, and the one place where its errors become failures."""

import asyncio
import errno
import io
import ipaddress
import math
import os
import re
import socket
import urllib.request
from collections.abc import Awaitable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from typing import Protocol

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from evaluator.providers.vendors import Vendor
from evaluator.records.call import Failure, Fault
from evaluator.version import __version__

MAX_REPLY_BYTES = 64 * 2**20
CONNECT_TIMEOUT_S = 10
_LARGE_BODY_BYTES = 2**20
"""aiohttp wants a larger one as a stream."""
_IDLE_CONNECTION_S = 4  # llama-server hangs up after 5
_TCP_OPTIONS = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 6, "TCP_USER_TIMEOUT": 45_000}


_VERSION = re.compile(r"/v\d\w*(/|$)")


class ReplyTooLargeError(Exception):
    pass


class UnusableProxyError(aiohttp.ClientError):
    pass


NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError, ReplyTooLargeError)


def open_session() -> aiohttp.ClientSession:
    """A client that leaves concurrency to the limiter and timeouts to each request."""
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_CONNECTION_S, socket_factory=_probed_socket)
    return aiohttp.ClientSession(
        connector=connector, timeout=aiohttp.ClientTimeout(total=None), cookie_jar=aiohttp.DummyCookieJar()
    )


def within(seconds: float | None) -> aiohttp.ClientTimeout:
    """aiohttp would round a longer one up to a whole second."""
    return aiohttp.ClientTimeout(seconds, sock_connect=CONNECT_TIMEOUT_S, ceil_threshold=math.inf)


class Sent(Awaitable[aiohttp.ClientResponse], AbstractAsyncContextManager[aiohttp.ClientResponse], Protocol):
    """A request, whose response is awaited or entered."""


class Link:
    """The way to one server: its proxy, and the headers of each request."""

    def __init__(self, origin: URL, *headers: Mapping[str, str]) -> None:
        """Later headers replace earlier ones."""
        self._proxy = proxy_for(origin)
        self.headers = CIMultiDict({"Content-Type": "application/json", "User-Agent": f"evaluator/{__version__}"})
        for each in headers:
            self.headers.update(each)

    def request(
        self,
        http: aiohttp.ClientSession,
        method: str,
        address: URL,
        data: bytes | aiohttp.FormData | None,
        timeout: aiohttp.ClientTimeout,
        more_headers: Mapping[str, str] | None = None,
    ) -> Sent:
        """No redirect is followed, since the key would go with it."""
        headers = self.headers
        if more_headers:
            (headers := headers.copy()).update(more_headers)
        if type(data) is aiohttp.FormData:
            del (headers := headers.copy())["Content-Type"]
        body = io.BytesIO(data) if type(data) is bytes and len(data) > _LARGE_BODY_BYTES else data
        return http.request(
            method, address, data=body, headers=headers, proxy=self._proxy, timeout=timeout, allow_redirects=False
        )


def _probed_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Probes keep gateways from dropping a connection while a model thinks, and find a cut route within 45 s."""
    sock = socket.socket(*address[:3])
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _TCP_OPTIONS.items():
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return sock


def proxy_for(url: URL) -> URL | None:
    """The proxy that the environment names for a URL. No proxy could reach our loopback, so that is always direct."""
    if not url.host or is_loopback(url.host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme)
    if not proxy or urllib.request.proxy_bypass(f"{url.host}:{url.port}") or _within(url.host, proxies.get("no", "")):
        return None
    with suppress(ValueError):
        address = URL(proxy if "://" in proxy else f"http://{proxy}")
        if address.scheme in ("http", "https") and address.host:
            return address
    raise UnusableProxyError(f"{url.scheme.upper()}_PROXY is not an HTTP proxy's address; write it as http://host:port")


def _within(host: str, networks: str) -> bool:
    """Clusters exempt their own addresses as a range such as 10.0.0.0/8, which urllib does not read."""
    for network in networks.split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return True
    return False


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Chunks:
    """A reply's body as it comes, up to a limit. It is no async generator, since the loop tracks each of those."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        if int(response.headers.get("Content-Length", 0)) > MAX_REPLY_BYTES:
            raise ReplyTooLargeError
        self._content, self._size = response.content, 0

    async def next(self) -> bytes:
        """Empty at the end."""
        self._size += len(chunk := await self._content.readany())
        if self._size > MAX_REPLY_BYTES:
            raise ReplyTooLargeError
        return chunk

    async def rest(self) -> bytes:
        chunks = [await self.next()]
        while not self._content.at_eof():
            chunks.append(await self.next())
        return b"".join(chunks)


async def read_body(response: aiohttp.ClientResponse, deadline: float | None = None) -> bytes:
    if not response.content.is_eof():
        async with asyncio.timeout_at(deadline):
            return await Chunks(response).rest()
    if len(body := response.content.read_nowait()) > MAX_REPLY_BYTES:
        raise ReplyTooLargeError
    return body


def network_failure(error: Exception, timeout_s: float, status: int | None = None) -> Failure:
    """Say what went wrong in our own words: aiohttp's quote the URL, which may hold a key."""
    match error:
        case ReplyTooLargeError():
            return Failure(Fault.REJECTED, "the reply is larger than 64 MB; lower max_tokens", status, None, True)
        case UnusableProxyError():
            return Failure(Fault.UNREACHABLE, str(error))
        case aiohttp.ClientConnectorError():
            return Failure(Fault.UNREACHABLE, f"cannot connect to {error.host}:{error.port}: {_cause(error)}")
        case aiohttp.ConnectionTimeoutError():
            return Failure(Fault.UNREACHABLE, "cannot connect: the host does not answer")
        case aiohttp.ClientHttpProxyError():
            return Failure(Fault.UNREACHABLE, f"the proxy refused the connection with HTTP {error.status}")
        case aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError():
            return Failure(Fault.UNREACHABLE, "the URL is not valid; write it as http://host:port")
        case TimeoutError() if error.errno != errno.ETIMEDOUT:  # with that, TCP has found the connection dead
            message = f"no whole reply within {timeout_s:g} s; raise timeout_s if the model needs longer"
            return Failure(Fault.TIMEOUT, message, status, maybe_billed=True)
        case aiohttp.ClientResponseError() | aiohttp.http.HttpProcessingError() if status is None:
            return Failure(Fault.TRANSIENT, "the reply is not valid HTTP", status, maybe_billed=True)
        case ValueError() if status is None:
            return Failure(Fault.BAD_KEY, f"the key or a header cannot be sent: {error}")
    message = "the reply was cut short" if status else "the connection closed before any reply"
    return Failure(Fault.TRANSIENT, message, status, maybe_billed=True)


def _cause(error: aiohttp.ClientConnectorError) -> str:
    match error:
        case aiohttp.ClientConnectorDNSError():
            return "the host name is not known"
        case aiohttp.ClientConnectorCertificateError():
            return "its TLS certificate is not trusted; name your authority's in SSL_CERT_FILE"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed; a plain server needs http://"
    cause = os.strerror(error.errno or 0).lower() if error.errno in errno.errorcode else "the connection failed"
    return f"{cause} (this is the proxy)" if isinstance(error, aiohttp.ClientProxyConnectionError) else cause


def api_base(typed: str, route: str, vendor: Vendor | None, *, versioned: bool) -> URL:
    """The URL that `route` hangs from, with its query kept.

    A bare host gets /v1. Any other path is taken as it is, unless the server is known to be `versioned`: then a path
    without a version is a reverse proxy's prefix.
    """
    url = URL(typed.strip())
    path = url.raw_path.rstrip("/")
    if path.endswith(route):
        path = path.removesuffix(route)
    elif vendor and _is_short_for(vendor, url, path):
        path = URL(vendor.url).path
    elif not path or (versioned and not _VERSION.search(path)):
        path += "/v1"
    return url.with_path(path, encoded=True, keep_query=True)


def _is_short_for(vendor: Vendor, url: URL, path: str) -> bool:
    usual = URL(vendor.url)
    return (url.host == usual.host or bool(vendor.url_env)) and usual.path.startswith(path)


def under(base: URL, route: str, *, without: str = "") -> URL:
    """`route` below `base`, or below what is left of it `without` a suffix."""
    return base.with_path(base.raw_path.rstrip("/").removesuffix(without) + route, encoded=True, keep_query=True)
