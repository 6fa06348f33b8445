"""Reads the final answer out of a reply and compares it with the expected one."""

from evaluator.answers.grading import grade

__all__ = ["grade"]
