"""How many short cases a second `evaluate` scores on two free metrics.

Run with `python -m benchmarks.evaluate [CASES]`.
"""

import statistics
import sys
import time

from evaluator import Case, evaluate
from evaluator.metrics import json_correctness, word_limit

RUNS = 5


def rate(cases):
    metrics = [json_correctness(required_keys=["input", "output"]), word_limit(limit=60)]
    started = time.perf_counter()
    report = evaluate(cases, metrics)
    took = time.perf_counter() - started
    assert report.passed == len(cases)
    return len(cases) / took


def main(count):
    dicts = [{"input": f"price {n} as JSON", "actual_output": f'{{"input": {n}, "output": 15}}'} for n in range(count)]
    for form, cases in [("dicts", dicts), ("Case objects", [Case(**each) for each in dicts])]:
        print(f"{form}: {statistics.median(rate(cases) for _ in range(RUNS)):,.0f} cases a second, median of {RUNS}")
    assert "ray" not in sys.modules


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50_000)
