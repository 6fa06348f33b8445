"""One go at a run: check everything, do what is missing, and report."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from cluster.hosts import Host, InProcess, LostError, cluster_is_attached
from cluster.ray_host import RayHost
from evaluator.assets.llama_server import find_llama_server
from evaluator.assets.weights import fetch_weights, identify_weights
from evaluator.engine import resume
from evaluator.engine.backlog import Backlog, Order
from evaluator.engine.cache import ReplyCache, is_cached
from evaluator.engine.crew import Crew
from evaluator.engine.dispatcher import Dispatcher
from evaluator.engine.driver import Driver
from evaluator.engine.fleet import binary_of, check_resources, scout_nodes
from evaluator.engine.funding import Funding, worst_cases
from evaluator.engine.lanes import build_lanes
from evaluator.engine.models import ModelPlan
from evaluator.engine.plan import Plan
from evaluator.engine.preflight import inspect_servers, require_keys
from evaluator.engine.progress import show_progress
from evaluator.engine.sampling import sampling_warnings
from evaluator.engine.telemetry import Telemetry, TelemetryOptions
from evaluator.errors import InputError, RunError
from evaluator.home import cache_folder
from evaluator.limits.budget import Budget
from evaluator.report.junit import to_junit
from evaluator.report.merge import Reported
from evaluator.report.model import Report
from evaluator.report.page.run_page import to_html
from evaluator.report.stored import StoredRun
from evaluator.report.suite_results import write_suite_files
from evaluator.report.summary import summarize
from evaluator.store.manifest import Manifest
from evaluator.store.run_writer import PAGE, REPORT, RunWriter
from evaluator.store.tables import Tables
from evaluator.worker.background import in_background

RAY_REPAYS_FROM_SAMPLES = 10_000
_MOST_AUTO_WORKERS = 8

log = logging.getLogger("evaluator")


@dataclass(frozen=True)
class Options:
    workers: int | Literal["auto"] | None = None
    """None leaves it to the job."""
    progress: bool = False
    telemetry: TelemetryOptions = field(default_factory=TelemetryOptions)
    junit: Path | None = None
    rescore: bool = False
    outages_are_results: bool = False
    """A server that cannot be reached stops its own models only, and the run is stored."""


class Sitting:
    def __init__(self, plan: Plan, writer: RunWriter, options: Options, stop: threading.Event) -> None:
        self._plan, self._writer, self._options, self._stop = plan, writer, options, stop
        self._cleanup, self._hardware = AsyncExitStack(), AsyncExitStack()
        self._host: Host | None = None
        self._logged: set[str] = set()
        if writer.earlier:
            resume.keep_judged_scores(plan, writer.earlier)
        self._order = Order(plan)
        names = [None if model is plan.judge else model.name for model in plan.callees]
        self._backlogs = [Backlog(plan, name, self._order, writer.stored) for name in names]
        self._to_ask = [model for model, backlog in zip(plan.callees, self._backlogs, strict=True) if backlog.left]
        self._samples = sum(backlog.left + backlog.unscored for backlog in self._backlogs)
        for suite in plan.suites if self._samples else ():
            suite.spool.read()
        self._workers = plan.job.workers if options.workers is None else options.workers

    async def run(self, announce: Callable[[Report], None]) -> Report | None:
        """None if it was stopped before it began. `announce` gets the report before the slower clearing up."""
        async with self._cleanup:
            telemetry = self._cleanup.enter_context(Telemetry(self._options.telemetry, self._plan.name))
            await self._cleanup.enter_async_context(self._hardware)
            driver = await self._unless_stopped(self._prepare())
            if driver is None:
                return None
            telemetry.watch(driver)
            self._cleanup.push_async_callback(driver.release)
            try:
                if self._host:
                    async with show_progress(driver, enabled=self._options.progress):
                        await driver.run(self._host)
            except BaseException as error:
                with suppress(Exception):
                    self._write_page(self._conclude(driver, str(error) or type(error).__name__))
                raise
            report = self._conclude(driver, None)
            announce(report)
            if self._stop.is_set():
                self._writer.seal()
            page = in_background(self._write_page, report)
            await asyncio.gather(self._release(driver), page, telemetry.finish(report, self._stop))
            return report

    async def _unless_stopped(self, work: Coroutine[Any, Any, Driver]) -> Driver | None:
        task = asyncio.create_task(work)
        while not task.done():
            await asyncio.wait([task], timeout=0.05)
            if self._stop.is_set() and task.cancel():
                await asyncio.gather(task, return_exceptions=True)
        return None if task.cancelled() else task.result()

    async def _prepare(self) -> Driver:
        plan, writer = self._plan, self._writer
        worst = worst_cases(plan)
        to_call = [*self._to_ask, plan.judge] if plan.judge and self._samples else self._to_ask
        require_keys(plan, to_call)
        self._describe()
        refused = await inspect_servers(plan, to_call, must_answer=not self._options.outages_are_results)
        for scorer in (scorer for suite in plan.suites for scorer in suite.scorers) if self._samples else ():
            await in_background(scorer.metric.prepare)
        seats = await self._find_hardware()
        manifest = self._describe()
        self._warn()
        stored = summarize(StoredRun(writer.folder, msgspec.structs.replace(manifest, checks=[]), writer.stored))
        lanes = build_lanes(plan, self._backlogs)
        results = {(result.model, result.suite): result for result in stored.results}
        for lane in lanes:
            for suite in lane.tally.suites:
                if result := results.get((lane.model.name, suite.name)):
                    lane.tally.count_stored(suite, result)
        budget = Budget(plan.job.budget_usd, stored.totals.priced_usd + stored.totals.unconfirmed_usd)
        cached = any(is_cached(plan, model) for model in plan.callees)
        cache = ReplyCache(cache_folder() / "replies.sqlite", plan) if cached else None
        if cache:
            self._cleanup.callback(cache.close)
        funding = Funding(plan, self._order, lanes, worst, budget)
        dispatcher = Dispatcher(plan, self._order, lanes, Crew(plan, self._order, lanes, seats), funding, cache)
        for reason in dict.fromkeys(refused.values()):
            dispatcher.stop([lane for lane in lanes if refused.get(lane.model.name) == reason], reason)
        manifest.warnings = list(dict.fromkeys(plan.warnings + sampling_warnings(plan)))
        writer.begin(manifest)
        return Driver(plan, dispatcher, writer, self._stop)

    def _describe(self) -> Manifest:
        manifest = resume.describe(self._plan, self._writer.earlier)
        if self._writer.earlier:
            resume.check_unchanged(manifest, self._writer.earlier, self._writer.stored, self._writer.folder.label)
        return manifest

    async def _find_hardware(self) -> int:
        """Start what the work needs, and return the number of workers."""
        plan = self._plan
        managed = [model for model in plan.models if model.weights]
        to_serve = [model for model in self._to_ask if model.weights]
        samples = self._samples
        attached = cluster_is_attached() and self._workers != 0
        if not attached:
            await in_background(self._provision, managed, to_serve)
            self._describe()
        if not samples:
            return 0
        small = samples < RAY_REPAYS_FROM_SAMPLES
        if self._workers == 0 or (self._workers == "auto" and small and not attached and not to_serve):
            self._host = InProcess()
            return 1
        self._host = host = RayHost()
        self._hardware.push_async_callback(host.close)
        log.info("Attaching to the Ray cluster" if attached else "Starting a private Ray")
        try:
            await host.start({variable for model in plan.callees for variable in model.endpoint.variables})
        except LostError as error:
            if attached and "token authentication" in str(error).lower():  # Ray's own remedy is too long to quote
                raise InputError(
                    "the cluster and this machine do not share a Ray token; put the head's (`ray get-auth-token`) in "
                    "~/.ray/auth_token, or set RAY_AUTH_MODE=disabled if the cluster was started so"
                ) from error
            remedy = "check RAY_ADDRESS, or unset it" if attached else "use --workers 0 to run without it"
            raise InputError(f"Ray cannot be used ({error}); {remedy}") from error
        check_resources(plan, to_serve, host)
        if attached:
            await scout_nodes(plan, to_serve, host)
        if isinstance(self._workers, int):
            return self._workers
        nodes = host.nodes()
        useful = min(int(sum(node.cpus for node in nodes)), _MOST_AUTO_WORKERS, 1 if small else samples)
        return max(useful, min(len(nodes), _MOST_AUTO_WORKERS * 4))

    def _provision(self, managed: list[ModelPlan], to_serve: list[ModelPlan]) -> None:
        """On this machine the driver does the downloads, where the user can see them."""
        for model in managed:
            with self._plan.source.at(*model.place, "gguf"):
                try:
                    model.fingerprint = identify_weights(model.weights or "")
                except InputError:
                    if model in to_serve:  # a finished model's weights may have been deleted to make room
                        raise
        for model in to_serve:
            with self._plan.source.at(*model.place):
                find_llama_server(binary_of(self._plan, model))
                fetch_weights(model.weights or "")

    def _warn(self) -> None:
        for warning in self._plan.warnings + sampling_warnings(self._plan):
            if warning not in self._logged:
                self._logged.add(warning)
                log.warning("%s", warning)

    def _conclude(self, driver: Driver, failure: str | None) -> Report:
        plan, writer, dispatcher = self._plan, self._writer, driver.dispatcher
        manifest = writer.manifest
        sitting = manifest.sittings[-1]
        sitting.ended_at, sitting.interrupted = datetime.now(UTC), self._stop.is_set()
        stops = [lane.stopped or (lane.denied_for_budget and dispatcher.budget_reason) for lane in dispatcher.lanes]
        sitting.stops = [reason for reason in dict.fromkeys([*stops, failure]) if reason]
        manifest.models |= {model.name: resume.describe_model(model) for model in self._to_ask}
        earlier = writer.earlier.warnings if writer.earlier and len(self._to_ask) < len(plan.models) else []
        inherited = [warning for warning in earlier if not plan.decides_afresh(warning)]
        manifest.warnings = list(dict.fromkeys(inherited + plan.warnings + sampling_warnings(plan)))
        writer.end()
        # `ray job stop` allows three seconds, and the report can read what is not yet sealed.
        if not sitting.interrupted:
            writer.seal()
        with writer.failing_as(RunError):
            report = summarize(run := StoredRun(writer.folder, manifest, Tables(writer.folder)))
            write_suite_files(run)
            writer.folder.put(REPORT, report.to_json().encode())
            if junit := self._options.junit:
                junit.write_bytes(to_junit(report))
        return report

    async def _release(self, driver: Driver) -> None:
        await driver.release()
        await self._hardware.aclose()

    def _write_page(self, report: Report) -> None:
        folder = self._writer.folder
        try:
            folder.put(PAGE, to_html(Reported.of(StoredRun(folder, self._writer.manifest, Tables(folder)), report)))
        except OSError as error:
            log.warning("%s could not be written (%s); `evaluator report` tries again", PAGE, error)
