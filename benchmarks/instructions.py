"""How fast IFEval and IFBench score, strict plus loose: real responses, then 1 MB of one thing in every rule.

NLTK_DATA=../shared/nltk_data python -m benchmarks.instructions [rates] [floods] [mixed]
"""

import json
import sys
import time
from pathlib import Path

from evaluator.instructions import IFEvalSample, evaluate_output_for_sample
from tests.instructions.examples import EXAMPLES

CONFORMANCE = Path(__file__).resolve().parents[2] / "shared/conformance"
LEAST_RATES = {"ifeval": 1410, "ifbench": 795}
MOST_SECONDS = 5
SIZE = 1_000_000
FLOODS = ["{", "[", "(", "<", "*", "7", '"', "'", "\n", " ", ".", "word "]
# Each has many sentences, many lines, or both, and so up to eight loose variants.
MIXED = [". ", "Word. ", "word.\n", "* a\n", "{\n", "*.\n"]


def rates():
    met = True
    for name, least in LEAST_RATES.items():
        rows = map(json.loads, (CONFORMANCE / f"{name}.jsonl").read_bytes().splitlines())
        work = [
            (IFEvalSample(row["key"], row["prompt"], row["instruction_id_list"], row["kwargs"]), row["response"])
            for row in rows
            if row["origin"] == "public"
        ]
        rounds = sorted(seconds(name, work) for _ in range(7))
        rate = len(work) / rounds[3]  # the median, which leaves out the round that loads the models
        print(f"{name}: {rate:,.0f} responses a CPU-second (target {least:,})")
        met &= rate >= least
    return met


def floods(units=FLOODS):
    samples = [
        (name, IFEvalSample(1, "", [rule], [kwargs]), passing)
        for name, examples in EXAMPLES.items()
        for rule, (kwargs, passing, _) in examples.items()
    ]
    for name, sample, passing in samples:
        seconds(name, [(sample, passing)])
    met = True
    for unit in units:
        whole, half = flood(unit, SIZE), flood(unit, SIZE // 2)
        timings = ((seconds(name, [(sample, whole)]), name, sample) for name, sample, _ in samples)
        worst, name, sample = max(timings, key=lambda timing: timing[0])
        growth = worst / seconds(name, [(sample, half)])
        print(f"{unit!r:10} slowest of {len(samples)}: {worst:.2f} s, {growth:.1f} times half the size,", end=" ")
        print(sample.instruction_id_list[0], flush=True)
        met &= worst < MOST_SECONDS
    return met


def flood(unit, size):
    """With words around it, as a blank reply fails before any rule sees it."""
    return f"Ask Dr.{unit * (size // len(unit))} Who"


def seconds(name, work):
    started = time.process_time()
    for sample, response in work:
        evaluate_output_for_sample(name, sample, response)
    return time.process_time() - started


PARTS = {"rates": rates, "floods": floods, "mixed": lambda: floods(MIXED)}

if __name__ == "__main__":
    outcomes = [PARTS[part]() for part in sys.argv[1:] or PARTS]
    sys.exit(not all(outcomes))
