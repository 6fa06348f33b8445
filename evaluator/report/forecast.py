"""What `evaluator plan` prints."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Self

from evaluator.report.figures import duration, money
from evaluator.report.text_table import printable, table


@dataclass(kw_only=True)
class Estimate:
    model: str
    suite: str
    samples: int
    input_tokens: int
    most_output_tokens: int | None
    """None without max_tokens."""
    cost_low_usd: Decimal | None
    """None without a price."""
    cost_high_usd: Decimal | None
    """None without a price or without max_tokens."""


@dataclass(kw_only=True)
class Forecast:
    name: str
    results: list[Estimate]
    samples: int
    input_tokens: int
    most_output_tokens: int | None
    cost_low_usd: Decimal | None
    cost_high_usd: Decimal | None
    least_seconds: float
    limited_by: str | None
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, results: list[Estimate], least_seconds: float, limited_by: str | None) -> Self:
        def total(column: str) -> Any:
            values = [getattr(result, column) for result in results]
            return None if None in values else sum(values)

        summed = ("samples", "input_tokens", "most_output_tokens", "cost_low_usd", "cost_high_usd")
        totals = {column: total(column) for column in summed}
        return cls(name=name, results=results, least_seconds=least_seconds, limited_by=limited_by, **totals)


def format_forecast(forecast: Forecast) -> str:
    rows = [[row.model, row.suite, *_figures(row)] for row in forecast.results] + [["Total", "", *_figures(forecast)]]
    time = f"at least {duration(forecast.least_seconds)}, set by {forecast.limited_by}"
    lines = [
        f"{forecast.name}: {forecast.samples:,} samples. Nothing has been bought.",
        "",
        *table(["Model", "Suite", "Samples", "Tokens in, about", "Tokens out, at most", "Cost"], rows, 2),
        "",
        "Cost runs from the shortest replies to replies that all reach max_tokens, without retries.",
        f"Time: {time if forecast.limited_by else 'no rate limit is declared, so the servers set it'}",
        *(f"Warning: {warning}" for warning in forecast.warnings),
    ]
    return "\n".join(map(printable, lines))


def _figures(row: Estimate | Forecast) -> list[str]:
    low, high = row.cost_low_usd, row.cost_high_usd
    cost = money(low) if low is None or low == high else f"{money(low)} " + (f"to {money(high)}" if high else "or more")
    output = "no cap" if row.most_output_tokens is None else f"{row.most_output_tokens:,}"
    return [f"{row.samples:,}", f"{row.input_tokens:,}", output, cost]
