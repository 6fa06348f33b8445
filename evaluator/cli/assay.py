import logging
import shlex
import threading

import typer

from evaluator.cli.run import JobFile, Out, Workers, parse_workers

log = logging.getLogger("evaluator")


def assay(job: JobFile, out: Out = None, workers: Workers = None) -> None:
    """Search for a better prompt, and measure the best one on held-out cases."""
    from evaluator.engine.sitting import Options
    from evaluator.job.source import read_job
    from evaluator.search.conduct import conduct
    from evaluator.search.summary import format_assay

    result = conduct(read_job(job), out, Options(parse_workers(workers), progress=True), threading.Event())
    print(f"{format_assay(result)}\n\nThe tables, assay.json and matrix.csv are in {result.folder}", flush=True)
    if not result.complete:
        where = "the same --out" if out else f"--out {shlex.quote(result.folder)}"
        log.info("To resume, run the same command with %s. Stored answers are not asked for again.", where)
    raise typer.Exit(result.exit_code)
