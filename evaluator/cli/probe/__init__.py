"""`evaluator probe`: inference probing, in infereval's flags and exit codes."""

import typer

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Ask models whether inferences hold, and compare with analysts."
)
