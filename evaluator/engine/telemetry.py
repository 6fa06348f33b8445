"""Prometheus metrics. They are read off the driver's tallies when scraped, so they cost the run nothing."""

import asyncio
import itertools
import logging
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from wsgiref.simple_server import WSGIServer

import prometheus_client as prometheus
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from evaluator.engine.driver import Driver
from evaluator.engine.lanes import Lane
from evaluator.engine.tally import LATENCY_BUCKETS_S
from evaluator.errors import InputError
from evaluator.records.call import Fault
from evaluator.records.location import public_location
from evaluator.records.tables import TOKEN_COLUMNS
from evaluator.report.model import Report

_LONGEST_LINGER_S = 60.0
_LIMITS = ("concurrency", "rate", "throttled", "budget", "workers", "writer")
_BY_MODEL = ("model", "endpoint")

log = logging.getLogger("evaluator")


@dataclass(frozen=True)
class TelemetryOptions:
    port: int | None = None
    host: str = "127.0.0.1"
    pushgateway: str | None = None
    textfile: Path | None = None


class Telemetry:
    def __init__(self, options: TelemetryOptions, job: str) -> None:
        self._options, self._job = options, job
        self._driver: Driver | None = None
        self._report: Report | None = None
        self._server: WSGIServer | None = None
        self._scrapes = (0.0, 0.0)
        self._registry = prometheus.CollectorRegistry()
        self._registry.register(self)

    def __enter__(self) -> Self:
        options = self._options
        if options.textfile and not options.textfile.absolute().parent.is_dir():
            raise InputError(f"{options.textfile}: its folder does not exist; make it, or name another file")
        if options.port is not None:
            try:
                self._server, _ = prometheus.start_http_server(options.port, options.host, self._registry)
            except OSError as error:
                place = f"{options.host}:{options.port}"
                raise InputError(f"cannot serve metrics on {place} ({error.strerror}); choose another port") from error
            log.info("Metrics are at http://%s:%d/metrics", options.host, self._server.server_port)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()

    def watch(self, driver: Driver) -> None:
        self._driver = driver

    async def finish(self, report: Report, stop: threading.Event) -> None:
        """Hand over the last figures. If something has been scraping, wait for it to come once more."""
        self._report = report
        finished_at, (previous, latest) = time.monotonic(), self._scrapes
        deadline = latest + min(1.5 * (latest - previous) + 1, _LONGEST_LINGER_S) if previous else 0
        while self._scrapes[1] < finished_at and time.monotonic() < deadline and not stop.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        options = self._options
        try:
            if options.textfile:
                prometheus.write_to_textfile(str(options.textfile), self._registry)
            if options.pushgateway:
                prometheus.push_to_gateway(options.pushgateway, "evaluator", self._registry, {"run": self._job}, 5)
        except OSError as error:
            log.warning("the last metrics could not be handed over (%s)", error)

    def collect(self) -> Iterator[Metric]:
        """Called on the server's thread, so it copies whatever the loop may be changing."""
        self._scrapes = self._scrapes[1], time.monotonic()
        running = self._report is None
        yield GaugeMetricFamily("evaluator_running", "1 until the run has ended.", running)
        if self._report:
            yield GaugeMetricFamily("evaluator_exit_code", "How the run ended.", self._report.exit_code)
        if driver := self._driver:
            lanes = driver.dispatcher.lanes
            yield from itertools.chain(_samples(lanes), _calls(lanes), _limits(lanes), _run(driver, running=running))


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
        for outcome, count in (dict.fromkeys(["ok", *map(str, Fault)], 0) | dict(tally.calls)).items():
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
    up = GaugeMetricFamily("evaluator_replica_up", "0 while a replica is set aside.", labels=["endpoint", "url"])
    replicas = {}
    for lane in lanes:
        flying.add_metric(_names(lane), sum(list(lane.running.values())))
        allowed.add_metric(_names(lane), lane.channel.concurrency.limit)
        for limit in _LIMITS:
            waited.add_metric([*_names(lane), limit], lane.tally.waited_s.get(limit, 0))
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
