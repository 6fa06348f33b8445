"""A run's Prometheus metrics. They are read off its tallies when scraped, so they cost the run nothing."""

import itertools
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from evaluator.engine.driver import Driver
from evaluator.engine.schedule.queues import ModelQueue
from evaluator.engine.schedule.scheduler import Scheduler
from evaluator.engine.schedule.tally import LATENCY_BUCKETS_S
from evaluator.records.call import Fault
from evaluator.records.location import public_location
from evaluator.records.tables import TOKEN_COLUMNS

_OUTCOMES = ("ok", "truncated", "refused", *map(str, Fault), "lost", "cancelled")
_LIMITS = ("concurrency", "rate", "throttled", "outage", "budget", "workers", "writer", "batch")
_BY_MODEL = ("model", "endpoint")


def run_families(driver: Driver, *, running: bool) -> Iterator[Metric]:
    """Called on the server's thread, so it copies whatever the loop may be changing."""
    queues = driver.scheduler.queues
    return itertools.chain(_samples(queues), _calls(queues), _limits(driver.scheduler), _run(driver, running=running))


def _names(queue: ModelQueue) -> list[str]:
    return [queue.model.name, queue.model.endpoint.name]


def _samples(queues: list[ModelQueue]) -> Iterator[Metric]:
    labels = [*_BY_MODEL, "suite"]
    samples = CounterMetricFamily("evaluator_samples", "Samples stored, by status.", labels=[*labels, "status"])
    backlog = GaugeMetricFamily("evaluator_backlog_samples", "Samples still to do.", labels=labels)
    score = GaugeMetricFamily("evaluator_score", "Mean of the headline metric so far, from 0 to 1.", labels=labels)
    unparsed = CounterMetricFamily("evaluator_unparsed_samples", "Replies with no readable answer.", labels=labels)
    for queue in queues:
        for suite in queue.tally.suites:
            names = [*_names(queue), suite.label]
            for status, count in dict(suite.statuses).items():
                samples.add_metric([*names, status], count)
            unparsed.add_metric(names, suite.unparsed)
            backlog.add_metric(names, suite.planned - suite.done)
            if suite.score is not None:
                score.add_metric(names, suite.score)
    yield from (samples, unparsed, backlog, score)


def _calls(queues: list[ModelQueue]) -> Iterator[Metric]:
    calls = CounterMetricFamily("evaluator_calls", "HTTP attempts, by outcome.", labels=[*_BY_MODEL, "outcome"])
    tokens = CounterMetricFamily("evaluator_tokens", "Tokens billed. Kinds overlap.", labels=[*_BY_MODEL, "kind"])
    latency = HistogramMetricFamily("evaluator_call_latency_seconds", "How long calls took.", labels=_BY_MODEL)
    totals = {
        "retries": CounterMetricFamily("evaluator_retries", "Attempts after a sample's first.", labels=_BY_MODEL),
        "cost": CounterMetricFamily("evaluator_cost_usd", "Cost of the calls with a known price.", labels=_BY_MODEL),
        "unconfirmed": CounterMetricFamily("evaluator_unconfirmed_usd", "What lost calls may cost.", labels=_BY_MODEL),
        "unpriced": CounterMetricFamily("evaluator_unpriced_calls", "Calls of unknown cost.", labels=_BY_MODEL),
    }
    for queue in queues:
        names, tally = _names(queue), queue.tally
        # A series that first appears at 1 shows no increase, so an alert would miss it.
        for outcome, count in (dict.fromkeys(_OUTCOMES, 0) | dict(tally.calls)).items():
            calls.add_metric([*names, outcome], count)
        for column, count in zip(TOKEN_COLUMNS, tally.tokens, strict=True):
            tokens.add_metric([*names, column.removesuffix("_tokens")], count)
        bounds = [*(str(float(bound)) for bound in LATENCY_BUCKETS_S), "+Inf"]
        buckets = list(zip(bounds, itertools.accumulate(tally.latency_counts), strict=True))
        latency.add_metric(names, buckets, tally.latency_sum)
        for attribute, family in totals.items():
            family.add_metric(names, float(getattr(tally, attribute)))
    yield from (calls, tokens, latency, *totals.values())


def _limits(scheduler: Scheduler) -> Iterator[Metric]:
    flying = GaugeMetricFamily("evaluator_requests_in_flight", "Calls that hold a slot.", labels=_BY_MODEL)
    allowed = GaugeMetricFamily("evaluator_concurrency_limit", "Calls that may be open at once.", labels=_BY_MODEL)
    waited = CounterMetricFamily(
        "evaluator_permit_wait_seconds", "Time with work held back, by limit.", labels=[*_BY_MODEL, "limit"]
    )
    up = GaugeMetricFamily("evaluator_replica_up", "0 while set aside or dead.", labels=["endpoint", "url"])
    outage = GaugeMetricFamily("evaluator_outage_seconds", "How long it has been paused.", labels=_BY_MODEL)
    replicas = {}
    for queue in scheduler.queues:
        status = scheduler.status(queue)
        flying.add_metric(_names(queue), status.in_flight)
        outage.add_metric(_names(queue), status.outage.seconds if status.outage else 0)
        allowed.add_metric(_names(queue), queue.limiter.concurrency.limit)
        for limit in _LIMITS:
            waited.add_metric([*_names(queue), limit], queue.tally.waited_s.get(limit, 0))
        for url in list(queue.limiter.endpoint.replicas.dead):
            replicas[queue.model.endpoint.name, public_location(url)] = False
        for replica in list(queue.limiter.endpoint.replicas.all):
            replicas[queue.model.endpoint.name, public_location(replica.url)] = replica.down_since is None
    for names, healthy in replicas.items():
        up.add_metric(names, healthy)
    yield from (flying, allowed, waited, outage, up)


def _run(driver: Driver, *, running: bool) -> Iterator[Metric]:
    budget = driver.scheduler.budget
    yield GaugeMetricFamily("evaluator_workers", "Live workers.", driver.scheduler.workers if running else 0)
    yield CounterMetricFamily("evaluator_workers_lost", "Workers that died or hung.", driver.workers_lost)
    use = driver.hardware_use
    yield CounterMetricFamily("evaluator_hardware_reserved_seconds", "Held for managed servers.", use.reserved_s)
    yield CounterMetricFamily("evaluator_hardware_answering_seconds", "Of those, with a call open.", use.answering_s)
    if budget.cap is not None:
        used = float(budget.spent_before + budget.spent)
        yield GaugeMetricFamily("evaluator_budget_usd", "The job's budget.", float(budget.cap))
        yield GaugeMetricFamily("evaluator_budget_used_usd", "Spent or unconfirmed, resumes included.", used)
