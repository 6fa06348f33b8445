"""Takes samples from the driver, keeps their requests in flight, and hands back rows."""

import asyncio
import resource
import time
from contextlib import suppress

import msgspec

from evaluator.providers.http import open_session
from evaluator.records.call import Failure, Reply, Request, Usage
from evaluator.records.case import Case
from evaluator.records.tables import ZERO, Row, pack
from evaluator.tuning import collect_garbage_rarely
from evaluator.worker.calls import Attempts, Caller
from evaluator.worker.messages import Assignment, Grant, Halt, Parcel, Recall, Setup, Task, decode_orders, for_repeat
from evaluator.worker.outbox import Outbox
from evaluator.worker.permits import PermitDesk
from evaluator.worker.rows import identify, sample_row
from evaluator.worker.scoring import Scoring

_OPEN_FILES = 10_240
_decode_case = msgspec.msgpack.Decoder(Case).decode


class Worker:
    async def setup(self, name: str, setup: Setup | Parcel) -> None:
        if isinstance(setup, Parcel):
            collect_garbage_rarely()
            setup = setup.open()
        self._setup = setup
        self._outbox = Outbox()
        self._desk = PermitDesk(self._outbox, len(self._setup.routes))
        self._http = open_session()
        self._caller = Caller(name, self._setup, self._http, self._desk, self._outbox)
        self._scoring = Scoring(self._setup, self._caller, self._outbox)
        self._tasks: set[asyncio.Task[None]] = set()
        self._bug: BaseException | None = None
        _allow_many_connections()
        # These import lazily, which must not happen while requests are being timed and paced.
        pack([], [], [{"cost_usd": ZERO}])
        for route in self._setup.routes:
            route.tariff.cost(Usage(), None, time.time())
        for scorer in {id(scorer): scorer for cell in self._setup.cells for scorer in cell.scorers}.values():
            scorer.metric.warm_up()

    async def receive(self, message: bytes) -> None:
        orders = decode_orders(message)
        self._desk.read_clock(orders.sent_at)
        for order in orders.orders:
            match order:
                case Task():
                    task = asyncio.create_task(self._work_on(order))
                    self._tasks.add(task)
                    task.add_done_callback(self._tasks.discard)
                case Grant():
                    self._desk.granted(order)
                case Recall():
                    self._desk.recall(order.lane, order.up_to)
                case Halt():
                    await self._halt()

    async def deliver(self) -> bytes:
        message = await self._outbox.collect()
        if self._bug:
            raise self._bug
        return message

    async def close(self) -> None:
        if hasattr(self, "_tasks"):
            await self._halt()
            await self._http.close()

    async def _halt(self) -> None:
        self._desk.recall_all()
        await asyncio.sleep(0)  # lets the holders of unused permits give them back
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._outbox.news.halted = True
        self._outbox.send_now()

    async def _work_on(self, task: Task) -> None:
        try:
            cell = self._setup.cells[task.cell]
            case = _decode_case(task.case)
            identity = identify(self._setup.routes[cell.lane].name, cell.suite.label, case, task.position, task.repeat)
            answered = task.stored or await self._answer(task, cell, case, identity)
            headline = await self._scoring.score(task, cell, case, identity) if answered else None
            self._outbox.news.finished.append((task.key, headline))
            if task.permit:
                self._outbox.send_soon()
            else:
                self._outbox.send_now()
        except Exception as bug:
            self._bug = bug
            self._outbox.send_now()

    async def _answer(self, task: Task, cell: Assignment, case: Case, identity: Row) -> bool:
        """Store the sample's row, and put its answer in the case. Return whether there is one."""
        route = self._setup.routes[cell.lane]
        messages = cell.suite.messages(case)
        outcome: Reply | Failure | None = task.cached
        bill: Row
        if route.offline:
            outcome, bill = Reply(text=case.actual_output or ""), {"cost_usd": ZERO}
        elif task.cached:
            saved = route.tariff.cost(task.cached.usage, task.cached.billed_usd, time.time(), task.cached.service_tier)
            bill = {"cached": True, "saved_usd": saved, "cost_usd": ZERO, "input_tokens": 0, "output_tokens": 0}
        else:
            params = for_repeat(cell.params, task.repeat)
            request = Request(route.wire_model, messages, params, task.repeat, case.id or "", cell.suite.label)
            request.turn, request.retry_blank = cell.suite.turn(case, task.repeat), cell.suite.retries_blanks
            attempts = Attempts(task.key, cell.lane, identity, request, task.permit)
            await self._caller.call(attempts)
            outcome = attempts.outcome
            bill = {"cost_usd": attempts.cost, "url": attempts.url}
        if outcome is None:
            return False
        if isinstance(outcome, Reply) and not route.offline:
            case.steps = None  # those in the data led to some other answer
            case.actual_output = outcome.text
            had_tools = outcome.tool_calls or "tools" in cell.params or case.expected_tools is not None
            case.tools_called = [call.name for call in outcome.tool_calls] if had_tools else None
        row = sample_row(identity, case, messages, outcome if isinstance(outcome, Reply) else outcome.message)
        row |= bill
        self._outbox.samples.append(row)
        self._outbox.news.answered.append((task.key, row["status"]))
        return isinstance(outcome, Reply)


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES if hard < 0 else min(hard, _OPEN_FILES), hard))
