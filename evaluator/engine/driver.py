"""The loop that runs from the first permit to the last row."""

import asyncio
import threading
import time
from decimal import Decimal

import cloudpickle

from cluster.hosts import Host, LostError
from cluster.pool import Pool, Recipe
from evaluator.engine.cache import is_cached
from evaluator.engine.dispatcher import Dispatcher
from evaluator.engine.fleet import Fleet
from evaluator.engine.intake import Intake
from evaluator.engine.plan import Plan
from evaluator.errors import RunError
from evaluator.store.run_writer import RunWriter
from evaluator.worker.messages import Assignment, Halt, Parcel, Route, Setup, encode_orders
from evaluator.worker.worker import Worker

_TICK_S = 0.025
_GATHER_WORKERS_S = 5.0
_HALT_WITHIN_S = 0.6


class Driver:
    def __init__(self, plan: Plan, dispatcher: Dispatcher, writer: RunWriter, stop: threading.Event) -> None:
        self.dispatcher = dispatcher
        self.intake = Intake(plan, writer.sitting, dispatcher, writer.journal, self._deal)
        self.dealing_since: float | None = None
        self._plan, self._writer, self._stop = plan, writer, stop
        self._crew, self._budget = dispatcher.crew, dispatcher.funding.budget
        self._first_worker_at: float | None = None
        self._storing: asyncio.Task[None] | None = None
        self._serving: asyncio.Task[None] | None = None
        self._ending = False

    async def run(self, host: Host) -> None:
        """Return when the work is done or `stop` is set, with every row in the journal. Call `release` afterwards."""
        fleet = Fleet(self._plan, self.dispatcher.lanes, host)
        setup = self._setup() if host.in_process else Parcel(self._plan.plugins, cloudpickle.dumps(self._setup()))
        recipe = Recipe(Worker, setup, encode_orders, self._plan.job.worker_timeout_s)
        self._crew.pool = Pool(host, recipe, self.intake)
        for _ in range(self._crew.seats):
            self._crew.pool.add_seat()
        self._serving = asyncio.create_task(fleet.serve(self.dispatcher))
        try:
            ticked_at = time.monotonic()
            while not (self.dispatcher.finished or self._stop.is_set()):
                await asyncio.sleep(_TICK_S)
                now = time.monotonic()
                self._tick(now, now - ticked_at)
                ticked_at = now
        finally:
            await self._halt()

    async def release(self) -> None:
        """End the workers and the servers."""
        if self._serving:
            self._serving.cancel()
            await asyncio.gather(self._serving, self._crew.pool.close(), return_exceptions=True)

    def _setup(self) -> Setup:
        plan = self._plan
        routes = [
            Route(
                m.name,
                m.wire_model,
                m.endpoint.provider.connection,
                m.tariff,
                m.endpoint.settings.retries,
                is_cached(plan, m),
                m.offline,
            )
            for m in plan.callees
        ]
        cells = [
            Assignment(lane, suite.suite, model.params[index], suite.scorers)
            for lane, model in enumerate(plan.models)
            for index, suite in enumerate(plan.suites)
        ]
        return Setup(self._writer.sitting, routes, cells, plan.job.metric_timeout_s)

    def _tick(self, now: float, elapsed_s: float) -> None:
        self._raise_any_failure()
        self.intake.stop_hopeless_lanes(now)
        self._deal()
        if self.dispatcher.cache:
            self.dispatcher.cache.save()
        lagging = self._writer.journal.lagging
        for lane in self.dispatcher.lanes:
            if (lane.has_new_work or lane.asks) and (limit := "writer" if lagging else lane.held_back_by):
                lane.tally.waited_s[limit] = lane.tally.waited_s.get(limit, 0) + elapsed_s

    def _raise_any_failure(self) -> None:
        self._writer.check()
        if self._serving and self._serving.done():
            self._serving.result()
        if self._storing and self._storing.done():
            self._storing.result()
        if isinstance(self.intake.failure, LostError):
            raise RunError(f"Ray cannot start a worker ({self.intake.failure}); check the cluster, or use --workers 0")
        if self.intake.failure:
            raise self.intake.failure

    def _deal(self) -> None:
        if self._ending or self._stop.is_set() or not self._writer.keeping_up or not self._crew_is_ready():
            return
        self.dispatcher.deal()
        storing = self._storing and not (self._storing.done() and not self._storing.exception())
        if not storing and (ceiling := self._budget.next_ceiling(time.monotonic())):
            self._storing = asyncio.create_task(self._store(ceiling))

    def _crew_is_ready(self) -> bool:
        """The first worker to start would otherwise take every slot of a short job."""
        if not self._crew.workers:
            return False
        if self.dealing_since is None:
            now = time.monotonic()
            self._first_worker_at = self._first_worker_at or now
            if len(self._crew.workers) < self._crew.seats and now < self._first_worker_at + _GATHER_WORKERS_S:
                return False
            self.dealing_since = now
        return True

    async def _store(self, ceiling: Decimal) -> None:
        await asyncio.to_thread(self._writer.store_ceiling, ceiling)
        self._budget.stored_ceiling, self._storing = ceiling, None
        self._deal()

    async def _halt(self) -> None:
        self._ending = True
        crew = self._crew
        crew.pool.replacing = False
        busy = {worker for worker, held in crew.leases.held.items() if held}
        for worker in busy:
            crew.pool.post(worker, Halt())
        deadline = time.monotonic() + _HALT_WITHIN_S
        while (busy & crew.leases.held.keys()) - self.intake.halted and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        self.intake.closed = True
        for worker in crew.leases.held:
            self.intake.write_off(worker, "cancelled")
        if self._storing:
            await asyncio.gather(self._storing, return_exceptions=True)
