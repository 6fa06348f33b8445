import pytest

from evaluator.instructions import IFBenchSample, IFEvalSample, evaluate_output_for_sample
from evaluator.instructions.benchmarks import BENCHMARKS

pytestmark = pytest.mark.usefixtures("language_data")


def results_of(name, row):
    kind = IFEvalSample if name == "ifeval" else IFBenchSample
    sample = kind(row["key"], row["prompt"], row["instruction_id_list"], row["kwargs"])
    return evaluate_output_for_sample(name, sample, row["response"])[0]


@pytest.mark.parametrize(("name", "rules"), [("ifeval", 25), ("ifbench", 58)])
def test_every_stable_verdict_is_the_references(read_shared, name, rules):
    wrong, seen = [], set()
    for line, row in enumerate(read_shared(f"conformance/{name}.jsonl"), 1):
        for index, result in enumerate(results_of(name, row)):
            seen.add(result.instruction_id)
            agrees = (result.strict_pass, result.loose_pass) == (row["strict"][index], row["loose"][index])
            if not agrees and index not in row.get("unstable_indices", []):
                wrong.append((line, result))
    assert not wrong
    assert len(seen) == len(BENCHMARKS[name].rules) == rules


@pytest.mark.parametrize("name", BENCHMARKS)
def test_every_unlabelled_response_gets_its_verdicts(read_shared, name):
    for row in read_shared(f"datasets/unlabelled/{name}.jsonl"):
        assert [result.instruction_id for result in results_of(name, row)] == row["instruction_id_list"]
