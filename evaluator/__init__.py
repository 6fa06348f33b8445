"""Batch evaluation of many language models on many suites."""

from importlib import import_module
from typing import TYPE_CHECKING

from evaluator.errors import EvaluatorError, InputError, RunError
from evaluator.version import __version__

if TYPE_CHECKING:
    from evaluator._run import run, run_async
    from evaluator.library.api import evaluate, evaluate_async, measure_one, measure_one_async
    from evaluator.library.assertions import assert_test, assert_test_async
    from evaluator.library.results import EvalReport, MetricResult
    from evaluator.library.text import format_report
    from evaluator.metrics.registry import create_metric
    from evaluator.records.case import Case
    from evaluator.report.model import Report
    from evaluator.search.api import assay, assay_async
    from evaluator.search.result import AssayResult
    from evaluator.suites.define import define_suite
    from evaluator.suites.library import load_cases, split_cases

__all__ = [
    "AssayResult",
    "Case",
    "EvalReport",
    "EvaluatorError",
    "InputError",
    "MetricResult",
    "Report",
    "RunError",
    "__version__",
    "assay",
    "assay_async",
    "assert_test",
    "assert_test_async",
    "create_metric",
    "define_suite",
    "evaluate",
    "evaluate_async",
    "format_report",
    "load_cases",
    "measure_one",
    "measure_one_async",
    "run",
    "run_async",
    "split_cases",
]

# Loaded on first use, so that `evaluator --help` and `evaluator.answers` do not wait for Arrow.
_HOMES = {
    "_run": ("run", "run_async"),
    "library.api": ("evaluate", "evaluate_async", "measure_one", "measure_one_async"),
    "library.assertions": ("assert_test", "assert_test_async"),
    "library.results": ("EvalReport", "MetricResult"),
    "library.text": ("format_report",),
    "metrics.registry": ("create_metric",),
    "records.case": ("Case",),
    "report.model": ("Report",),
    "search.api": ("assay", "assay_async"),
    "search.result": ("AssayResult",),
    "suites.define": ("define_suite",),
    "suites.library": ("load_cases", "split_cases"),
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"evaluator.{home}"), name)
    raise AttributeError(f"module 'evaluator' has no attribute '{name}'")
