import logging
import shlex
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NoReturn

import typer

from evaluator.errors import InputError

if TYPE_CHECKING:
    from evaluator.engine.sitting import Options
    from evaluator.job.source import JobSource
    from evaluator.report.model import Report

log = logging.getLogger("evaluator")

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="A job file in YAML or JSON.", readable=False)]
Out = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="The run's folder, or an s3:// address. One that holds a run is resumed."),
]
Workers = Annotated[str | None, typer.Option(metavar="N", help="Ray actors: a number, auto, or 0 to run without Ray.")]
MetricsPort = Annotated[int | None, typer.Option(min=0, max=65535, metavar="PORT", help="Serve Prometheus metrics.")]


def run(
    job: JobFile,
    out: Out = None,
    workers: Workers = None,
    metrics_port: MetricsPort = None,
    metrics_host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where the metrics listen.")] = "127.0.0.1",
    metrics_push: Annotated[
        str | None, typer.Option(metavar="URL", help="Push the last ones to a Pushgateway.")
    ] = None,
    metrics_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the last ones as a textfile.")
    ] = None,
) -> None:
    """Run a job, or resume it."""
    from evaluator.job.source import read_job

    source = read_job(job)

    from evaluator.engine.sitting import Options
    from evaluator.engine.telemetry import TelemetryOptions

    telemetry = TelemetryOptions(metrics_port, metrics_host, metrics_push, metrics_file)
    run_and_exit(source, out, Options(parse_workers(workers), True, telemetry))


def parse_workers(text: str | None) -> int | Literal["auto"] | None:
    if text is None:
        return None
    if text == "auto":
        return "auto"
    if not text.isdecimal() or int(text) > 4096:
        raise InputError(f"--workers is '{text}'; give auto, or a whole number from 0 to 4096")
    return int(text)


def run_and_exit(source: "JobSource", out: str | None, options: "Options") -> NoReturn:
    from evaluator.engine.launch import launch
    from evaluator.report.terminal import format_report

    def announce(report: "Report") -> None:
        print(
            f"{format_report(report)}\n\nThe tables, manifest.json and report.json are in {report.folder}", flush=True
        )
        if not report.complete:
            where = "the same --out" if out else f"--out {shlex.quote(report.folder)}"
            log.info("To resume, run the same command with %s. Stored answers are not asked for again.", where)

    report = launch(source, out, options, threading.Event(), announce)
    raise typer.Exit(report.exit_code if report else 130)
