"""Takes samples from the driver, runs their solvers and metrics, and hands back rows."""

import asyncio
import resource
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from evaluator.engine.worker.attempts import Caller
from evaluator.engine.worker.calls import Calls, Opening, Origin
from evaluator.engine.worker.messages import (
    Assignment,
    Content,
    Delivery,
    Grant,
    Halt,
    Orders,
    Parcel,
    Permit,
    Prepare,
    Recall,
    Setup,
    Task,
    pack_delivery,
    unpack_orders,
)
from evaluator.engine.worker.rows import identify, sample_row
from evaluator.engine.worker.scoring import Scoring
from evaluator.engine.worker.solver_calls import SolverCalls
from evaluator.metrics.base import Metric, ProgramMetric, SuiteMetric
from evaluator.providers.transport.http import open_session
from evaluator.records.call import Failure, Fault, NoReplyError, Usage, has_stop
from evaluator.records.case import Case
from evaluator.records.message import TOO_LONG
from evaluator.records.outcome import Outcome
from evaluator.records.tables import ZERO, Row, pack
from evaluator.solvers.base import SolverError, TryAgainError
from evaluator.solvers.offered import with_tools
from evaluator.tuning import collect_garbage_rarely

_OPEN_FILES = 10_240
_decode_case = msgspec.msgpack.Decoder(Case).decode


class Worker:
    async def setup(self, name: str, setup: Setup | Parcel) -> None:
        self._in_process = not isinstance(setup, Parcel)
        if isinstance(setup, Parcel):
            collect_garbage_rarely()
            setup = setup.open()
        self._setup, self._loop = setup, asyncio.get_running_loop()
        self._http = open_session()
        self._caller = Caller(name, setup.sitting, setup.routes, self._http, setup.media)
        self._outbox, self._permits = self._caller.outbox, self._caller.permits
        self._scoring = Scoring(self._caller, setup.metric_timeout_s, setup.workers_per_node)
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._preparing: set[asyncio.Task[None]] = set()
        self._one_preparation = asyncio.Lock()
        self._bug: BaseException | None = None
        _allow_many_connections()
        # These import lazily, which must not happen while requests are being timed and paced.
        pack(calls=[{"cost_usd": ZERO}])
        for route in self._setup.routes:
            route.tariff.cost(Usage(), None, time.time())
        for metric in self._metrics():
            metric.warm_up()

    def _metrics(self) -> list[Metric]:
        return list({id(each): each.metric for cell in self._setup.cells for each in cell.scorers}.values())

    async def receive(self, message: Orders | bytes) -> None:
        orders = unpack_orders(message)
        self._permits.read_clock(orders.sent_at)
        for order in orders.orders:
            match order:
                case Task() if order.permit and order.permit.url is None:
                    self._permits.stand_by(
                        self._setup.cells[order.cell].queue, order.permit, partial(self._begin, order)
                    )
                case Task():
                    self._begin(order, order.permit)
                case Prepare():
                    self._preparing.add(preparing := self._loop.create_task(self._prepare(order)))
                    preparing.add_done_callback(self._preparing.discard)
                case Grant():
                    self._permits.granted(order)
                case Recall():
                    self._permits.recall(order.queue, order.up_to)
                case Content():
                    self._caller.media.receive(order)
                case Halt():
                    await self._halt()

    async def deliver(self) -> Delivery | bytes:
        news = await self._outbox.collect()
        if self._bug:
            raise self._bug
        return pack_delivery(news, in_process=self._in_process)

    async def close(self) -> None:
        if hasattr(self, "_tasks"):
            await self._halt()
            for solver in {id(cell.solver): cell.solver for cell in self._setup.cells}.values():
                await solver.close()
            await self._http.close()
            self._caller.media.close()
            for metric in self._metrics():
                if isinstance(metric, ProgramMetric):
                    metric.cool_down()

    async def _halt(self) -> None:
        self._permits.recall_all()
        await asyncio.sleep(0)  # lets the holders of unused permits give them back
        for task in (tasks := [*self._tasks.values(), *self._preparing]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._outbox.news.halted = True
        self._outbox.send_now()

    async def _prepare(self, order: Prepare) -> None:
        async with self._one_preparation:
            await self._setup.cells[order.cell].solver.prepare(_decode_case(order.case))

    def _begin(self, task: Task, permit: Permit | None) -> None:
        task.permit = permit
        self._tasks[task.key] = self._loop.create_task(self._work_on(task))

    async def _work_on(self, task: Task) -> None:
        try:
            cell = self._setup.cells[task.cell]
            if task.rival and self._setup.matches:
                cell = replace(cell, scorers=[self._setup.matches.facing(task.rival)])
            case, size = _decode_case(task.case), len(task.case)
            task.case = msgspec.Raw()  # it would keep the whole message that it came in
            identity = identify(cell.variant, cell.suite_name, case, task.position, task.repeat)
            if task.rival:
                identity["rival"] = task.rival.name
            origin = Origin(task.key, identity, task.replies, case=case, run=self._setup.run)
            answered = task.scored is not None or await self._answer(task, cell, case, origin, size)
            headline = await self._scoring.score(task, cell, case, origin) if answered else None
            self._outbox.news.finished.append((task.key, headline))
            if task.permit and cell.generates:  # otherwise the sample has kept its slot until now
                self._outbox.send_soon()
            else:
                self._outbox.send_now()
        except Exception as bug:
            self._bug = bug
            self._outbox.send_now()
        finally:
            del self._tasks[task.key]

    async def _answer(self, task: Task, cell: Assignment, case: Case, origin: Origin, size: int) -> bool:
        """Store the sample's row, and put its answer in the case. Return whether there is one."""
        prompt = cell.suite.messages(case)
        outcome: Outcome | Failure | None
        if self._setup.routes[cell.queue].offline and cell.solver.needs_a_model:
            outcome = case.outcome = Outcome(text=case.actual_output or "", tool_calls=case.tool_calls or [])
            bill: Row = {"cost_usd": ZERO}
        elif reused := task.reused:
            _put_in(case, outcome := reused.outcome, offered_tools="tools" in with_tools(cell.params, case.tools))
            bill = {"cost_usd": ZERO, "input_tokens": 0, "output_tokens": 0}
            bill |= {"cached": True, "saved_usd": reused.price, "reused_from": reused.source}
        else:
            solver, repeat = cell.solver, task.repeat
            alone, turn = solver.calls_for(case) == 1, solver.turn_of(case, repeat)
            opening = Opening(list(prompt), task.permit, alone, turn, solver.retries_blank)
            params = with_tools(cell.params, case.tools)
            calls = SolverCalls(self._caller, cell.queue, params, origin, cell.roles, repeat=repeat, opening=opening)
            calls.history_grows = solver.history_grows
            async with calls:
                try:
                    outcome = await solver.solve(case, list(prompt), calls)
                except Exception as error:
                    outcome = self._ended_by(error, task, calls)
                if stop := calls.interruption.error:
                    outcome = stop.failure
            if outcome is None or origin.moving:
                if origin.begins_again:
                    self._outbox.news.to_try_again.append((task.key, False))
                return False
            while not self._outbox.reserve_room(2 * size):
                await self._outbox.until_collected()
            if cause := _why_too_long(outcome, calls, cell):
                outcome = outcome if isinstance(outcome, Outcome) else Outcome(text="")
                outcome.status, outcome.finish_reason = "truncated", TOO_LONG
            if isinstance(outcome, Outcome):
                calls.result_is_stored()
                _note_a_stop_inside_thinking(outcome, params)
                _put_in(case, outcome, offered_tools="tools" in params)
            bill = _bill(calls, answered=isinstance(outcome, Outcome))
            bill |= {"error": cause, "fault": TOO_LONG} if cause else {}
        row = sample_row(origin.identity, case, prompt, outcome)
        row |= bill
        self._outbox.samples.append(row)
        self._outbox.news.answered.append((task.key, row["status"]))
        return isinstance(outcome, Outcome)

    def _ended_by(self, error: Exception, task: Task, calls: SolverCalls) -> Failure | None:
        """None if the driver allowed no more calls, or is to deal the sample again. It then stays to be done."""
        if not isinstance(error, TryAgainError):
            return _failure_in(error)
        if calls.interruption.error or (error.counts and task.is_the_last_try):
            return Failure(Fault.TRANSIENT, str(error))
        self._outbox.news.to_try_again.append((task.key, error.counts))
        return None


def _failure_in(error: Exception) -> Failure | None:
    while isinstance(error, ExceptionGroup):  # a task group wraps the errors of its calls
        error = (error.subgroup(NoReplyError) or error).exceptions[0]
    if isinstance(error, NoReplyError):
        return error.failure
    return Failure(
        Fault.REJECTED, str(error) if isinstance(error, SolverError) else f"the solver raised {error!r:.200}"
    )


def _why_too_long(outcome: Outcome | Failure, calls: Calls, cell: Assignment) -> str | None:
    """A suite that sums up likelihoods itself has no 0 to give, so there the sample fails."""
    if isinstance(outcome, Outcome):
        return "the server cut the prompt" if calls.had_a_prompt_cut else None
    has_a_zero = cell.generates or not isinstance(cell.scorers[0].metric, SuiteMetric)
    return outcome.message if outcome.too_long and has_a_zero and not cell.solver.splits_long_text else None


def _note_a_stop_inside_thinking(outcome: Outcome, params: dict[str, Any]) -> None:
    only_thought = outcome.reasoning and not (outcome.text or outcome.tool_calls or outcome.transcript)
    if only_thought and outcome.status == "ok" and has_stop(params):
        outcome.status = "truncated"


def _put_in(case: Case, outcome: Outcome, *, offered_tools: bool) -> None:
    case.outcome, case.actual_output = outcome, outcome.text
    case.steps = outcome.steps  # those in the data led to some other answer
    if outcome.retrieval_context is not None:
        case.retrieval_context = outcome.retrieval_context
    if outcome.tool_calls or offered_tools or case.expected_tools is not None:
        case.tools_called, case.tool_calls = [call.name for call in outcome.tool_calls], outcome.tool_calls
    else:
        case.tools_called = case.tool_calls = None


def _bill(calls: SolverCalls, *, answered: bool) -> Row:
    bill: Row = {"cost_usd": calls.cost, "url": calls.url}
    if (saved := calls.saved_with_its_roles()) or calls.cached:
        bill |= {"cached": answered and calls.cached == calls.replies, "saved_usd": saved}
    if calls.cached or calls.tokens:
        bill["input_tokens"], bill["output_tokens"] = calls.tokens or (0, 0)
    return bill


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES if hard < 0 else min(hard, _OPEN_FILES), hard))
