"""Shows a run's progress on standard error: a live table on a terminal, and plain lines anywhere else."""

import asyncio
import sys
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from evaluator.engine.driver import Driver
from evaluator.engine.lanes import Lane
from evaluator.report.figures import duration, money, percent

_LINE_EVERY_S = 5.0
_REDRAW_EVERY_S = 0.25
_RATE_OVER_S = 30.0
_MOST_ROWS = 16


class _Overview:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._lanes = driver.dispatcher.lanes
        self._suites = [suite for lane in self._lanes for suite in lane.tally.suites]
        self._history: deque[tuple[float, int]] = deque()

    def observe(self) -> None:
        now = time.monotonic()
        while self._history and (self._driver.dealing_since is None or self._history[0][0] < now - _RATE_OVER_S):
            self._history.popleft()
        self._history.append((now, sum(suite.done for suite in self._suites)))

    def line(self) -> str:
        self.observe()
        (since, done_then), (now, done) = self._history[0], self._history[-1]
        rate = (done - done_then) / (now - since) if now > since else 0
        left = sum(lane.unanswered + lane.backlog.left for lane in self._lanes if not lane.stopped)
        tallies = [lane.tally for lane in self._lanes]
        scored = sum(suite.scored for suite in self._suites)
        parts = [
            f"{done:,}/{sum(suite.planned for suite in self._suites):,} done",
            f"{rate:,.1f}/s",
            f"{duration(left / rate if rate else None if left else 0)} left",
            f"score {percent(sum(suite.score_sum for suite in self._suites) / scored if scored else None)}",
            f"spent {money(sum(t.cost for t in tallies))}" + " + unpriced" * any(t.unpriced for t in tallies),
            f"{sum(tally.retries for tally in tallies):,} retries",
            f"{sum(suite.statuses['error'] for suite in self._suites):,} failed",
        ]
        return ", ".join(parts)

    def table(self) -> Group:
        table = Table.grid(padding=(0, 2))
        for justify in ("left", "left", "left", "right", "right", "left"):
            table.add_column(justify=justify, no_wrap=True)
        rows = [(lane, suite) for lane in self._lanes for suite in lane.tally.suites]
        if len(rows) > _MOST_ROWS:
            rows.sort(key=lambda row: not row[0].leased)
        for lane, suite in rows[:_MOST_ROWS]:
            bar = ProgressBar(suite.planned, suite.done, width=20)
            cells = [f"{suite.done:,}/{suite.planned:,}", percent(suite.score), _state(lane)]
            table.add_row(Text(lane.model.name), Text(suite.name), bar, *map(Text, cells))
        return Group(table, Text(self.line(), style="bold"))


def _state(lane: Lane) -> str:
    if lane.stopped:
        return "stopped"
    if lane.needs_no_server.is_set():
        return ""
    if not lane.channel.gate.replicas.all:
        return "waiting for its server"
    return "throttled" if lane.held_back_by == "throttled" else f"{sum(lane.running.values())} in flight"


@asynccontextmanager
async def show_progress(driver: Driver, *, enabled: bool) -> AsyncIterator[None]:
    if not enabled:
        yield
        return
    overview = _Overview(driver)
    task = asyncio.create_task(_redraw(overview) if sys.stderr.isatty() else _print_lines(overview))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        print(overview.line(), file=sys.stderr, flush=True)


async def _redraw(overview: _Overview) -> None:
    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:
        while True:
            live.update(overview.table(), refresh=True)
            await asyncio.sleep(_REDRAW_EVERY_S)


async def _print_lines(overview: _Overview) -> None:
    while True:
        for _ in range(round(_LINE_EVERY_S / _REDRAW_EVERY_S)):
            overview.observe()
            await asyncio.sleep(_REDRAW_EVERY_S)
        print(overview.line(), file=sys.stderr, flush=True)
