"""Metrics turn a stored answer into a score."""

from evaluator.metrics.define import define_metric

__all__ = ["define_metric"]
