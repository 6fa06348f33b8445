import asyncio
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evaluator.engine.sitting import Options
from evaluator.errors import InputError
from evaluator.job.source import read_job
from evaluator.search.conduct import conduct
from evaluator.search.result import AssayResult


def assay(
    job: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    workers: int | None = None,
    progress: bool = False,
) -> AssayResult:
    """Search for a better prompt for a job's suite. With the `out` of an earlier search, take it up where it stopped.

    Failed samples and a spent budget are not exceptions: see the result's `verdict`. Bad input raises InputError.
    Ctrl-C stores what has arrived, then raises KeyboardInterrupt.
    """
    result = conduct(read_job(job), out, _options(workers, progress), threading.Event())
    if result.exit_code == 130:
        raise KeyboardInterrupt
    return result


async def assay_async(
    job: str | Path | Mapping[str, Any],
    out: str | Path | None = None,
    *,
    workers: int | None = None,
    progress: bool = False,
) -> AssayResult:
    """Like `assay`. Cancelling it stores what has arrived first."""
    stop = threading.Event()
    running = asyncio.ensure_future(asyncio.to_thread(conduct, read_job(job), out, _options(workers, progress), stop))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        stop.set()
        await asyncio.wait([running])
        raise


def _options(workers: int | None, progress: bool) -> Options:
    if workers is not None and not (isinstance(workers, int) and workers >= 0):
        raise InputError(f"workers is {workers!r}; give a whole number from 0, or None to leave it to the job")
    return Options(workers, progress)
