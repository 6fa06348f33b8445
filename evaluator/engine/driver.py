"""The loop that runs from the first permit to the last row. It connects the scheduler to the workers and the disk."""

import asyncio
import logging
import pickle
import secrets
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from decimal import Decimal
from functools import partial

import cloudpickle

from evaluator.engine.batches.service import Batches
from evaluator.engine.plan.plan import Plan
from evaluator.engine.schedule.limits.budget import Budget
from evaluator.engine.schedule.lookups import Lookups
from evaluator.engine.schedule.outages import PATIENCE_S
from evaluator.engine.schedule.queues import ModelQueue
from evaluator.engine.schedule.reservations import Reservations
from evaluator.engine.schedule.rounds import Rounds
from evaluator.engine.schedule.scheduler import Scheduler
from evaluator.engine.serving.servers import ManagedServers
from evaluator.engine.worker.messages import (
    Assignment,
    Content,
    Delivery,
    Halt,
    Order,
    Parcel,
    Setup,
    pack_orders,
    unpack_delivery,
)
from evaluator.engine.worker.worker import Worker
from evaluator.errors import InputError, RunError, one_line
from evaluator.records.notices import Stop, StopCause
from evaluator.records.tables import struck_from_record
from evaluator.store.manifest import HardwareUse
from evaluator.store.run_writer import RunWriter
from evaluator_cluster.hosts import Host, LostError, Node
from evaluator_cluster.pool import Pool, Recipe

TICK_S = 0.025
_GATHER_WORKERS_S = 5.0
_HALT_WITHIN_S = 0.6
_MOST_SPARE_SEATS = 2

log = logging.getLogger("evaluator")


def setup_for(plan: Plan, queues: list[ModelQueue], sitting: int) -> Setup:
    numbers = {queue.model: queue.number for queue in queues}
    judge = next((queue.number for queue in queues if queue.model is plan.judge), None)
    cells = [
        Assignment(
            queue=queue.number,
            suite=suite.suite,
            solver=suite.solver,
            params=queue.model.params[index],
            scorers=suite.scorers,
            judge_queue=judge,
            variant=suite.variant(queue.model),
            roles={name: (numbers[role], role.params[index]) for name, role in suite.roles.items()},
        )
        for queue in queues
        for index, suite in enumerate(queue.backlog.order.suites)
    ]
    matches = plan.contest.scorer if plan.contest else None
    return Setup(sitting, [queue.route() for queue in queues], cells, plan.job.metric_timeout_s, matches=matches)


def _pickled(setup: Setup) -> bytes:
    try:
        pickled: bytes = cloudpickle.dumps(setup)
    except (TypeError, pickle.PicklingError) as error:
        remedy = "make its clients and locks inside it, move it to a file in `plugins`, or set workers: 0"
        raise InputError(f"a function of the job cannot be sent to Ray ({one_line(error)}); {remedy}") from error
    return pickled


class Driver:
    _pool: Pool
    _reservations: Reservations

    def __init__(
        self,
        plan: Plan,
        queues: list[ModelQueue],
        budget: Budget,
        lookups: Lookups,
        writer: RunWriter,
        stop: threading.Event,
        patience_s: float = PATIENCE_S,
        rounds: Rounds | None = None,
    ) -> None:
        self.scheduler = Scheduler(queues, budget, lookups, self, writer.sitting, time.monotonic, patience_s, rounds)
        self.dealing_since: float | None = None
        self.workers_lost = 0
        self.hardware_use = HardwareUse()
        self.batches: Batches | None = None
        self.on_record: Callable[[bytes], None] | None = None
        self.rounds = rounds
        self._plan, self._budget, self._writer, self._stop = plan, budget, writer, stop
        self._seats = 0
        self._isolated_seat: int | None = None
        self._first_worker_at: float | None = None
        self._storing: asyncio.Task[None] | None = None
        self._serving: asyncio.Task[None] | None = None
        self._fetching: set[asyncio.Task[None]] = set()
        self._spare_seats = 0
        self._can_work = False
        self._failure: Exception | None = None
        self._halting: set[str] | None = None
        """Once the run is ending, the workers that have yet to deliver their last."""
        self._ended = False

    @property
    def stops(self) -> list[Stop]:
        return list(dict.fromkeys([*self.scheduler.stops, *(self.batches.stops if self.batches else ())]))

    @property
    def _has_batches(self) -> bool:
        return self.batches is not None and not self.batches.idle

    @asynccontextmanager
    async def working(self, host: Host, workers: int) -> AsyncIterator[None]:
        """When the block is left, every row is in the journal. Call `release` afterwards."""
        servers = ManagedServers(self._plan, self.scheduler, host, nodes := await host.nodes(), self.hardware_use)
        self._reservations = Reservations(host, self.failed)
        self.scheduler.placement.cpus_of_servers = servers.cpus_by_node
        # Trials and managed servers wait for each other, so were both to wait for Ray, neither might ever start.
        if not (host.in_process or any(queue.model.weights for queue in self.scheduler.queues)):
            self.scheduler.placement.reserve = self._reservations.ask
        if self.rounds:  # only now, as a model that seems to have no samples gets no server
            self.rounds.hold()
        setup = setup_for(self._plan, self.scheduler.queues, self._writer.sitting)
        setup.run = self._writer.manifest.sittings[0].started_at.isoformat()
        setup.workers_per_node = max(workers // max(len(nodes), 1), 1)
        setup.media = self._plan.media.read if host.in_process else secrets.token_hex(12)
        payload = setup if host.in_process else Parcel(self._plan.plugins, _pickled(setup))
        pack = partial(pack_orders, in_process=host.in_process)
        self._pool = Pool(host, Recipe(Worker, payload, pack, self._plan.job.worker_timeout_s), self)
        self._seats, self._spare_seats, self._can_work = workers, min(len(nodes) - workers, _MOST_SPARE_SEATS), True
        for _ in range(workers):
            self._pool.add_seat()
        self._serving = asyncio.create_task(servers.serve())
        try:
            yield
        finally:
            if self.batches:
                await self.batches.close()
            await self._halt()

    async def finish_work(self) -> None:
        """Return when the scheduler has none left, or the run is told to stop."""
        try:
            while self._can_work and not self._stop.is_set() and (self._has_work() or self._has_batches):
                await asyncio.sleep(TICK_S)
                self._raise_any_failure()
                self.scheduler.tick(writer_lags=self._writer.journal.lagging)
                if self._spare_seats > 0 and self.scheduler.reaches_no_server:
                    self._spare_seats -= 1
                    self._pool.add_seat()
                self._deal()
                if self.batches:
                    self.batches.tick()
        except LostError as error:
            remedy, self._can_work = "check the cluster, or use --workers 0", False
            if self.dealing_since is None:
                raise RunError(f"Ray cannot start a worker ({error}); {remedy}") from error
            stop = Stop(StopCause.ERROR, f"The Ray cluster was lost ({error}); {remedy}")
            self.scheduler.stop(self.scheduler.queues, stop)

    async def release(self) -> None:
        """End the workers and the servers."""
        if self._serving:
            self._serving.cancel()
            await asyncio.gather(self._serving, self._pool.close(), self._reservations.close(), return_exceptions=True)

    # For the scheduler

    def post(self, worker: str, order: Order) -> None:
        self._pool.post(worker, order)

    def store(self, record: bytes) -> None:
        self._writer.journal.append(record)
        self.scheduler.policy.stored(record)
        if self.on_record:
            self.on_record(struck_from_record(record))

    # For the pool

    def joined(self, worker: str, seat: int, node: Node) -> None:
        self.scheduler.worker_joined(worker, node, isolated=seat == self._isolated_seat)
        self._deal()

    def delivered(self, worker: str, message: Delivery | bytes) -> None:
        if self._ended:
            return
        self.scheduler.take(worker, news := unpack_delivery(message))
        for name in news.fetches:
            self._fetching.add(task := asyncio.create_task(self._send_content(worker, name)))
            task.add_done_callback(self._fetching.discard)
        if news.halted and self._halting:
            self._halting.discard(worker)
        self._deal()

    def lost(self, worker: str, why: str) -> None:
        if self._ended:
            return
        self.workers_lost += 1
        self.scheduler.worker_lost(worker, why)
        if self._halting is not None:
            self._halting.discard(worker)
            return
        log.warning("%s was lost (%s); its work goes to another", worker, why)
        if self.scheduler.needs_an_isolated_worker and self._isolated_seat is None:
            self._isolated_seat = self._pool.add_seat()

    def failed(self, error: Exception) -> None:
        self._failure = self._failure or error

    async def _send_content(self, worker: str, name: str) -> None:
        try:
            content = Content(name, await asyncio.to_thread(self._plan.media.read, name))
        except OSError as error:
            content = Content(name, b"", str(error))
        if worker in self.scheduler.busy_workers:
            self.post(worker, content)

    def _has_work(self) -> bool:
        """When a round has ended, this opens the next."""
        return not self.scheduler.finished or self.scheduler.open_a_round()

    def _raise_any_failure(self) -> None:
        self._writer.check()
        if self._serving and self._serving.done():
            self._serving.result()
        if self._storing and self._storing.done():
            self._storing.result()
        if self._failure:
            raise self._failure

    def _deal(self) -> None:
        if self._halting is not None or self._stop.is_set() or not (self._writer.keeping_up and self._workers_are_in()):
            return
        self.scheduler.deal()
        if self._storing is None and (ceiling := self._budget.next_ceiling(time.monotonic())) is not None:
            self._storing = asyncio.create_task(self._store_ceiling(ceiling))

    def _workers_are_in(self) -> bool:
        """The first worker to start would otherwise take every slot of a short job."""
        if self.dealing_since is None and self.scheduler.workers:
            now = time.monotonic()
            self._first_worker_at = self._first_worker_at or now
            if self.scheduler.workers >= self._seats or now >= self._first_worker_at + _GATHER_WORKERS_S:
                self.dealing_since = now
        return self.dealing_since is not None

    async def _store_ceiling(self, ceiling: Decimal) -> None:
        began = time.monotonic()
        await asyncio.to_thread(self._writer.store_ceiling, ceiling)
        self._budget.storing_takes_s += (time.monotonic() - began - self._budget.storing_takes_s) / 4
        self._budget.stored_ceiling, self._storing = ceiling, None
        self._deal()

    async def _halt(self) -> None:
        self._pool.replacing = False
        self._halting = self.scheduler.busy_workers
        for worker in self._halting:
            self.post(worker, Halt())
        deadline = time.monotonic() + _HALT_WITHIN_S
        while self._halting and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        self._ended = True
        self.scheduler.end()
        if self._storing:
            await asyncio.gather(self._storing, return_exceptions=True)
