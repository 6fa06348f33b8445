"""Inference probing: ask a model whether inferences hold, and compare its verdicts with analysts'."""

from evaluator.inference.benchmark import Benchmark
from evaluator.inference.evaluation import Evaluation
from evaluator.inference.frame import DerivedFrame
from evaluator.inference.retest import compare_runs as retest
from evaluator.inference.summary import summary as metrics
from evaluator.probing.api import evaluate, evaluate_async

__all__ = ["Benchmark", "DerivedFrame", "Evaluation", "evaluate", "evaluate_async", "metrics", "retest"]
