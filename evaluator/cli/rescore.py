from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evaluator.cli.run import FreeOnly, Junit, Workers, parse_workers, run_and_exit

if TYPE_CHECKING:
    from evaluator.job.source import JobSource
    from evaluator.report.stored import StoredRun


def rescore(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="The folder of a run.")],
    job: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take metrics, judge and gates from this job.")
    ] = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help="Add a metric, such as '{metric: word_limit, limit: 60}'. May repeat."),
    ] = None,
    suite: Annotated[str | None, typer.Option(metavar="NAME", help="Add them to this suite only.")] = None,
    free_only: FreeOnly = False,
    junit: Junit = None,
    workers: Workers = None,
) -> None:
    """Score a run's stored answers with new or changed metrics. No model is asked again."""
    from evaluator.engine.rescoring import job_of, with_metrics
    from evaluator.engine.sitting import Options
    from evaluator.job.parse import parse
    from evaluator.job.source import read_job
    from evaluator.report.stored import StoredRun

    run = StoredRun.open(folder)
    added = [parse(Path("--metric"), spec.encode()) for spec in metric or []]
    source = with_metrics(read_job(job) if job else job_of(run.manifest), added, suite)
    _drop_own_baseline(source, run)
    if free_only:
        source.data["free_only"] = True
    run_and_exit(source, folder, Options(parse_workers(workers), True, rescore=True, junit=junit))


def _drop_own_baseline(source: "JobSource", run: "StoredRun") -> None:
    """A changed metric is refused until the baseline is rescored, so the gate must not stand in the way of that."""
    from evaluator.job.schema import Job
    from evaluator.report.gates import is_folder_of

    kept = []
    for gate in source.validate(Job, source.data).gates:
        if not (gate.baseline and is_folder_of(run, source.location(gate.baseline))):
            kept.append(gate.model_dump())
        elif (gate.at_least, gate.max_errors) != (None, None):
            kept.append(gate.model_dump(exclude={"baseline"}))
    source.data["gates"] = kept
