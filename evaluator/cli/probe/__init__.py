"""`evaluator probe`: inference probing, in infereval's flags and exit codes."""

import typer

from evaluator.cli.probe import analysis

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Ask models whether inferences hold, and compare with analysts."
)
app.command()(analysis.describe)
app.command()(analysis.validate)
app.command()(analysis.metrics)
app.command()(analysis.structure)
app.command()(analysis.report)
