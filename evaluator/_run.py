import asyncio
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evaluator.engine.launch import launch
from evaluator.engine.sitting import Options
from evaluator.engine.telemetry import TelemetryOptions
from evaluator.errors import InputError
from evaluator.job.source import read_job
from evaluator.report.model import Report


def run(
    job: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    workers: int | None = None,
    metrics_port: int | None = None,
    progress: bool = False,
) -> Report:
    """Run a job file, or a mapping with the same keys. With the `out` of an earlier run, do only what is missing.

    Failed samples and a spent budget are not exceptions: see the report's `complete`. Bad input raises InputError, and
    a folder that cannot be written RunError. Ctrl-C stores what has arrived, then raises KeyboardInterrupt.
    """
    stop = threading.Event()
    report = launch(read_job(job), out, _options(workers, metrics_port, progress), stop)
    if report is None or stop.is_set():
        raise KeyboardInterrupt
    return report


async def run_async(
    job: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    workers: int | None = None,
    metrics_port: int | None = None,
    progress: bool = False,
) -> Report:
    """Like `run`. Cancelling it stores what has arrived first."""
    stop = threading.Event()
    options = _options(workers, metrics_port, progress)
    running = asyncio.ensure_future(asyncio.to_thread(launch, read_job(job), out, options, stop))
    try:
        report = await asyncio.shield(running)
    except asyncio.CancelledError:
        stop.set()
        await asyncio.wait([running])
        raise
    assert report
    return report


def _options(workers: int | None, metrics_port: int | None, progress: bool) -> Options:
    if workers is not None and not (isinstance(workers, int) and workers >= 0):
        raise InputError(f"workers is {workers!r}; give a whole number from 0, or None to leave it to the job")
    return Options(workers, progress, TelemetryOptions(metrics_port))
