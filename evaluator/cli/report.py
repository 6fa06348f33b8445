import logging
from typing import Annotated

import typer

from evaluator.errors import InputError

log = logging.getLogger("evaluator")


def report(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="The folder of a run: ended, live or killed.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print report.json in place of the tables.")] = False,
    matrix: Annotated[bool, typer.Option("--matrix", help="Print each case's score for each model, as CSV.")] = False,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="The matrix's metric, in place of each suite's first.")
    ] = None,
) -> None:
    """Report on a stored run. The exit code is 3 if it is not complete."""
    from evaluator.report.matrix import score_matrix
    from evaluator.report.spreadsheet import to_csv
    from evaluator.report.stored import StoredRun
    from evaluator.report.summary import read_report
    from evaluator.report.terminal import format_report
    from evaluator.store.folder import Folder
    from evaluator.store.run_writer import REPORT

    if matrix and as_json:
        raise InputError("--matrix and --json each replace the tables; keep one")
    if metric is not None and not matrix:
        raise InputError("--metric applies only to the matrix; add --matrix")
    run = Folder(folder)
    summary = read_report(run)
    try:
        # A complete report may be one that the run wrote while we were reading.
        if summary.complete or b'"complete": true' not in (run.read(REPORT) or b""):
            run.put(REPORT, summary.to_json().encode())
    except OSError as error:
        log.warning("report.json is left as it was (%s)", error)
    if matrix:
        print(to_csv(score_matrix(StoredRun.open(run), metric)), end="")
    else:
        print(summary.to_json().rstrip() if as_json else format_report(summary))
    raise typer.Exit(summary.exit_code if summary.complete else 3)
