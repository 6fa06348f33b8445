"""Prometheus metrics. They are read off the driver's tallies when scraped, so they cost the run nothing."""

import asyncio
import errno
import itertools
import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.exposition import basic_auth_handler, default_handler

from evaluator.engine.driver import Driver
from evaluator.engine.lanes import Lane
from evaluator.engine.tally import LATENCY_BUCKETS_S
from evaluator.errors import EvaluatorError, InputError
from evaluator.records.call import Fault
from evaluator.records.location import public_location
from evaluator.records.tables import TOKEN_COLUMNS
from evaluator.report.model import Report

_LONGEST_LINGER_S = 65.0  # Prometheus scrapes once a minute unless told otherwise
_FIRST_LINGER_S = 20.0  # one scrape does not show the interval
_SILENT_LINGER_S = 2.0
_OUTCOMES = ("ok", *map(str, Fault), "lost", "cancelled")
_LIMITS = ("concurrency", "rate", "throttled", "budget", "workers", "writer")
_BY_MODEL = ("model", "endpoint")

log = logging.getLogger("evaluator")


@dataclass(frozen=True)
class TelemetryOptions:
    port: int | None = None
    host: str = "127.0.0.1"
    pushgateway: str | None = None
    textfile: Path | None = None
    more: Callable[[], Iterable[Metric]] = tuple
    """Metrics of the caller's own."""


class _Listener:
    """Serves /metrics, and knows who is likely to come again."""

    def __init__(self, host: str, port: int, registry: prometheus.CollectorRegistry) -> None:
        try:
            self._server, _ = prometheus.start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            cause, flag = getattr(error, "strerror", error), "host"
            if isinstance(error, OSError) and error.errno in (errno.EADDRINUSE, errno.EACCES):
                flag = "port"
            raise InputError(
                f"cannot serve metrics on {host}:{port} ({cause}); choose another --metrics-{flag}"
            ) from error
        self._visits: dict[bool, tuple[float, float]] = {}
        """When Prometheus, and when anyone else, last came, and until when it is worth waiting for each."""
        self._app: WSGIApplication = prometheus.make_wsgi_app(registry)
        self._server.set_app(self._answer)
        log.info("Metrics are at http://%s:%d/metrics", f"[{host}]" if ":" in host else host, self._server.server_port)

    def _answer(self, request: WSGIEnvironment, start_response: StartResponse) -> Iterator[bytes]:
        now = time.monotonic()
        yield from self._app(request, start_response)
        # Noted only once the reply is written, so that the process does not exit under it.
        is_prometheus = "HTTP_X_PROMETHEUS_SCRAPE_TIMEOUT_SECONDS" in request
        if last := self._visits.get(is_prometheus):
            patience = min(1.5 * (now - last[0]) + 1, _LONGEST_LINGER_S)
        else:
            patience = _FIRST_LINGER_S * is_prometheus
        self._visits[is_prometheus] = now, now + patience

    def still_expected_s(self, since: float) -> float:
        """How long to wait for those who have not come since then."""
        return max((due for came, due in list(self._visits.values()) if came < since), default=0) - time.monotonic()

    def close(self) -> None:
        with suppress(OSError):  # wakes its thread, which otherwise looks up only twice a second
            self._server.socket.shutdown(socket.SHUT_RDWR)
        self._server.shutdown()
        self._server.server_close()


class Telemetry:
    def __init__(self, options: TelemetryOptions, job: str) -> None:
        self._options = options
        self._job = job.encode(errors="replace").decode()  # it may come from a file's name, which need not be UTF-8
        self._driver: Driver | None = None
        self._exit_code: int | None = None
        self._listener: _Listener | None = None
        self._gateway = _gateway(options.pushgateway) if options.pushgateway is not None else None
        self._registry = prometheus.CollectorRegistry()
        self._registry.register(self)

    def __enter__(self) -> Self:
        options = self._options
        if textfile := options.textfile:
            if not os.path.isdir(textfile.parent):  # noqa: PTH112 (Path raises where a folder cannot be read)
                raise InputError(f"{textfile}: its folder does not exist; make it, or name another file")
            if os.path.exists(textfile) and not textfile.is_file():  # noqa: PTH110
                raise InputError(f"{textfile} is not a plain file; give --metrics-file a name that ends in .prom")
        if options.port is not None:
            self._listener = _Listener(options.host, options.port, self._registry)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._exit_code is None:
            # It broke off, and an earlier run's good figures must not be left standing for it.
            self._hand_over(error.exit_code if isinstance(error, EvaluatorError) else 70 if error else 130)
        if self._listener:
            self._listener.close()

    def watch(self, driver: Driver) -> None:
        self._driver = driver

    async def finish(self, report: Report, stop: threading.Event) -> None:
        """Hand over the last figures. If something has been scraping, wait for it to come once more."""
        self._exit_code, ended_at = report.exit_code, time.monotonic()
        self._hand_over(report.exit_code)
        if listener := self._listener:
            if (wait := listener.still_expected_s(ended_at)) > _SILENT_LINGER_S and not stop.is_set():
                log.info("Waiting up to %.0f s for a last scrape of the metrics; Ctrl-C skips it", wait)
            while listener.still_expected_s(ended_at) > 0 and not stop.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    def _hand_over(self, exit_code: int) -> None:
        self._exit_code = exit_code
        if textfile := self._options.textfile:
            try:
                prometheus.write_to_textfile(str(textfile), self._registry)
            except OSError as error:
                log.warning("the metrics could not be written to %s (%s)", textfile, error.strerror)
        if self._gateway:
            url, handler = self._gateway
            try:
                prometheus.push_to_gateway(url, "evaluator", self._registry, {"run": self._job}, 5, handler)
            except (OSError, HTTPException, ValueError) as error:
                cause = " ".join(str(getattr(error, "reason", error)).split())[:200]
                log.warning("the metrics could not be pushed to %s (%s); check --metrics-push", url, cause)

    def collect(self) -> Iterator[Metric]:
        """Called on the server's thread, so it copies whatever the loop may be changing."""
        for family in (*self._families(self._exit_code), *self._options.more()):
            family.samples = [each._replace(labels=each.labels | {"run": self._job}) for each in family.samples]
            yield family

    def _families(self, exit_code: int | None) -> Iterator[Metric]:
        running = exit_code is None
        yield GaugeMetricFamily("evaluator_running", "1 until the run has ended.", running)
        if exit_code is not None:
            yield GaugeMetricFamily("evaluator_exit_code", "How the run ended.", exit_code)
        if driver := self._driver:
            lanes = driver.dispatcher.lanes
            yield from itertools.chain(_samples(lanes), _calls(lanes), _limits(lanes), _run(driver, running=running))


def _gateway(address: str) -> tuple[str, Callable[..., Callable[[], None]]]:
    """Checked before the run, not hours later. A password leaves the address for a header."""
    try:
        parts = urlsplit(address if "://" in address else f"http://{address}")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query
    except ValueError:
        usable = False
    if not usable or " " in address or not address.isprintable():
        raise InputError("--metrics-push is not a Pushgateway's address; give one such as http://127.0.0.1:9091")
    url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    if parts.username is None:
        return url, default_handler
    return url, partial(basic_auth_handler, username=unquote(parts.username), password=unquote(parts.password or ""))


def _names(lane: Lane) -> list[str]:
    return [lane.model.name, lane.model.endpoint.name]


def _samples(lanes: list[Lane]) -> Iterator[Metric]:
    labels = [*_BY_MODEL, "suite"]
    samples = CounterMetricFamily("evaluator_samples", "Samples stored, by status.", labels=[*labels, "status"])
    backlog = GaugeMetricFamily("evaluator_backlog_samples", "Samples still to do.", labels=labels)
    score = GaugeMetricFamily("evaluator_score", "Mean of the headline metric so far, from 0 to 1.", labels=labels)
    for lane in lanes:
        for suite in lane.tally.suites:
            names = [*_names(lane), suite.name]
            for status, count in dict(suite.statuses).items():
                samples.add_metric([*names, status], count)
            backlog.add_metric(names, suite.planned - suite.done)
            if suite.score is not None:
                score.add_metric(names, suite.score)
    yield from (samples, backlog, score)


def _calls(lanes: list[Lane]) -> Iterator[Metric]:
    calls = CounterMetricFamily("evaluator_calls", "HTTP attempts, by outcome.", labels=[*_BY_MODEL, "outcome"])
    tokens = CounterMetricFamily("evaluator_tokens", "Tokens billed. Kinds overlap.", labels=[*_BY_MODEL, "kind"])
    latency = HistogramMetricFamily("evaluator_call_latency_seconds", "How long calls took.", labels=_BY_MODEL)
    totals = {
        "retries": CounterMetricFamily("evaluator_retries", "Attempts after a sample's first.", labels=_BY_MODEL),
        "cost": CounterMetricFamily("evaluator_cost_usd", "Cost of the calls with a known price.", labels=_BY_MODEL),
        "unconfirmed": CounterMetricFamily("evaluator_unconfirmed_usd", "What lost calls may cost.", labels=_BY_MODEL),
        "unpriced": CounterMetricFamily("evaluator_unpriced_calls", "Calls of unknown cost.", labels=_BY_MODEL),
    }
    for lane in lanes:
        names, tally = _names(lane), lane.tally
        # A series that first appears at 1 shows no increase, so an alert would miss it.
        for outcome, count in (dict.fromkeys(_OUTCOMES, 0) | dict(tally.calls)).items():
            calls.add_metric([*names, outcome], count)
        for column in TOKEN_COLUMNS:
            tokens.add_metric([*names, column.removesuffix("_tokens")], tally.tokens[column])
        bounds = [*(str(float(bound)) for bound in LATENCY_BUCKETS_S), "+Inf"]
        buckets = list(zip(bounds, itertools.accumulate(tally.latency_counts), strict=True))
        latency.add_metric(names, buckets, tally.latency_sum)
        for attribute, family in totals.items():
            family.add_metric(names, float(getattr(tally, attribute)))
    yield from (calls, tokens, latency, *totals.values())


def _limits(lanes: list[Lane]) -> Iterator[Metric]:
    flying = GaugeMetricFamily("evaluator_requests_in_flight", "Calls that hold a slot.", labels=_BY_MODEL)
    allowed = GaugeMetricFamily("evaluator_concurrency_limit", "Calls that may be open at once.", labels=_BY_MODEL)
    waited = CounterMetricFamily(
        "evaluator_permit_wait_seconds", "Time with work held back, by limit.", labels=[*_BY_MODEL, "limit"]
    )
    up = GaugeMetricFamily("evaluator_replica_up", "0 while set aside or dead.", labels=["endpoint", "url"])
    replicas = {}
    for lane in lanes:
        flying.add_metric(_names(lane), sum(list(lane.running.values())))
        allowed.add_metric(_names(lane), lane.channel.concurrency.limit)
        for limit in _LIMITS:
            waited.add_metric([*_names(lane), limit], lane.tally.waited_s.get(limit, 0))
        for url in list(lane.channel.gate.replicas.dead.values()):
            replicas[lane.model.endpoint.name, public_location(url)] = False
        for replica in list(lane.channel.gate.replicas.all):
            replicas[lane.model.endpoint.name, public_location(replica.url)] = replica.down_since is None
    for names, healthy in replicas.items():
        up.add_metric(names, healthy)
    yield from (flying, allowed, waited, up)


def _run(driver: Driver, *, running: bool) -> Iterator[Metric]:
    crew, budget = driver.dispatcher.crew, driver.dispatcher.funding.budget
    yield GaugeMetricFamily("evaluator_workers", "Live workers.", len(crew.workers) * running)
    yield CounterMetricFamily("evaluator_workers_lost", "Workers that died or hung.", driver.intake.workers_lost)
    if budget.cap is not None:
        used = float(budget.spent_before + budget.spent)
        yield GaugeMetricFamily("evaluator_budget_usd", "The job's budget.", float(budget.cap))
        yield GaugeMetricFamily("evaluator_budget_used_usd", "Spent or unconfirmed, over all sittings.", used)
