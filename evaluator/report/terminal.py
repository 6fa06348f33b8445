"""The report as plain text."""

from collections.abc import Iterator

from evaluator.report.breakdowns import metric_notes, parts_tables, repeats_table, tag_tables
from evaluator.report.figures import duration, interval, money, percent
from evaluator.report.model import Report, Result
from evaluator.report.text_table import printable, table

_ALWAYS_SHOWN = ("Scored", "Failed", "Truncated", "Unparsed")


def format_report(report: Report, width: int | None = None) -> str:
    """Scores with all that qualifies them, then tokens and cost, then notes. Tables fit `width`, or the terminal."""
    totals = report.totals
    state = "complete" if report.complete else "PARTIAL"
    answered = f"{totals.samples - totals.errors:,} of {totals.samples + totals.missing:,}"
    headline = f"{report.name}: {state}, {answered} samples answered"
    tables = [
        _scores(report, width),
        repeats_table(report, width),
        *parts_tables(report, width),
        *tag_tables(report, width),
        _usage(report, width),
    ]
    blocks = filter(None, [[headline], *tables, [*_bill(report), *_notes(report)]])
    return "\n\n".join("\n".join(map(printable, block)) for block in blocks)


def _scores(report: Report, width: int | None) -> list[str]:
    rows = []
    for result in report.results:
        for name, metric in result.metrics.items():
            counts = {
                "Scored": metric.scored,
                "Failed": result.errors,
                "Truncated": result.truncated,
                "Unparsed": metric.unparsed,
                "Refused": result.refused,
                "Skipped": metric.skipped,
                "Unscored": metric.errors + metric.unscored,
                "Not run": result.missing,
            }
            place = ["" if metric.rank is None else f"{metric.rank}{'=' * metric.tied}"] * bool(report.comparisons)
            score = [percent(metric.value), interval(metric.ci_low, metric.ci_high)]
            rows.append(([result.model, result.suite, name, *place, *score], counts))
    if not rows:
        return []
    shown = [title for title in rows[0][1] if title in _ALWAYS_SHOWN or any(counts[title] for _, counts in rows)]
    cells = [start + [f"{counts[title]:,}" for title in shown] for start, counts in rows]
    return table(
        ["Model", "Suite", "Metric", *["Rank"] * bool(report.comparisons), "Score", "95% interval", *shown],
        cells,
        3,
        width,
    )


def _usage(report: Report, width: int | None) -> list[str]:
    paid = any(result.cost_usd for result in report.results)
    header = [
        "Model",
        "Suite",
        "Tokens in",
        "Tokens out",
        "Cost",
        *["Per correct"] * paid,
        "Latency p50",
        "p95",
        "Tokens/s",
    ]
    rows = [
        [
            result.model,
            result.suite,
            f"{result.input_tokens:,}",
            f"{result.output_tokens:,}",
            money(result.cost_usd),
            *["-" if result.cost_per_correct_usd is None else money(result.cost_per_correct_usd)] * paid,
            *(
                "-" if seconds is None else duration(seconds)
                for seconds in (result.latency_p50_s, result.latency_p95_s)
            ),
            "-" if result.tokens_per_s is None else f"{result.tokens_per_s:,.1f}",
        ]
        for result in report.results
    ]
    return table(header, rows, 2, width)


def _bill(report: Report) -> Iterator[str]:
    totals = report.totals
    cost = money(totals.cost_usd) + ("" if report.budget_usd is None else f" of a budget of {money(report.budget_usd)}")
    tokens = f"{totals.input_tokens:,} tokens in and {totals.output_tokens:,} out"
    yield f"Cost: {cost}, for {totals.calls:,} calls ({totals.retries:,} retries), {tokens}"
    kinds = {
        "cached": totals.cached_tokens,
        "cache writes": totals.cache_write_tokens,
        "reasoning": totals.reasoning_tokens,
    }
    if any(kinds.values()):
        yield "  Among the tokens: " + ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
    if totals.judge_calls or totals.judge_cached_calls:
        judging = f"judging {money(totals.judge_cost_usd)} for {totals.judge_calls:,} calls"
        yield f"  Generation {money(totals.generation_cost_usd)}, {judging}"
    if totals.judge_cached_calls:
        saving = money(totals.judge_saved_usd)
        yield f"  {totals.judge_cached_calls:,} judge replies came from the cache, saving {saving}"
    if totals.unpriced_calls:
        rest = f"the others cost {money(totals.priced_usd)}"
        yield f"  {totals.unpriced_calls:,} calls lack a price or a token count, and {rest}; `price` sets one"
    if totals.unmetered_calls:
        yield f"  {totals.unmetered_calls:,} replies came without a token count, so the tokens above are too few"
    if totals.unconfirmed_usd:
        yield f"  Up to {money(totals.unconfirmed_usd)} more is unconfirmed: calls were sent, but no bill came back"
    if totals.cached:
        in_all = " in all" * bool(totals.judge_cached_calls)
        yield f"  {totals.cached:,} answers came from the cache, saving {money(totals.saved_usd)}{in_all}"


def _notes(report: Report) -> Iterator[str]:
    for suite, description in {result.suite: result.description for result in report.results}.items():
        if description:
            yield f"{suite}: " + ", ".join(f"{key} {value}" for key, value in description.items())
    if report.comparisons:
        yield "Rank counts the models that are significantly better on shared cases; = marks a tie"
    yield from _unequal_cases(report.results)
    for result in report.results:
        cell = f"{result.model} on {result.suite}"
        if not result.in_job:
            yield f"{cell} is from an earlier sitting, and no longer in the job"
        elif extra := result.samples + result.missing - result.planned:
            yield f"{cell} counts {extra:,} stored samples beyond those that the job now asks for"
        if len(result.served_models) > 1:
            yield f"{cell} was answered by several versions: {', '.join(result.served_models[:5])}"
        for error, count in result.failures.items():
            yield f"{cell}: {count:,} failed with {error}"
        yield from (f"{cell}: {note}" for note in metric_notes(result))
    yield from (f"Warning: {warning}" for warning in report.warnings)
    yield from gate_lines(report)
    yield from (f"Stopped: {reason}" for reason in report.stops)


def gate_lines(report: Report) -> Iterator[str]:
    for gate in report.gates:
        state = "passed" if gate.passed else gate.status.upper()
        yield f"Gate {state}: {gate.model} on {gate.suite}, {gate.metric}: {gate.reason}"


def _unequal_cases(results: list[Result]) -> Iterator[str]:
    for suite, name in dict.fromkeys((result.suite, name) for result in results for name in result.metrics):
        rivals = {r.model: r.metrics[name] for r in results if r.suite == suite and name in r.metrics}
        rivals = {model: metric for model, metric in rivals.items() if metric.cases}
        if any(metric.cases != metric.shared_cases for metric in rivals.values()):
            shared = next(iter(rivals.values())).shared_cases
            scores = ", ".join(f"{model} {percent(metric.shared_value)}" for model, metric in rivals.items())
            yield f"{suite}: the models were scored on different cases. {name} on the {shared:,} they share: {scores}"
