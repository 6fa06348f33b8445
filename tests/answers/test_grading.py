import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evaluator.answers
from evaluator.answers import grade
from evaluator.answers.expected import read_expected
from evaluator.records.score import Score

seeded = settings(derandomize=True, deadline=None, max_examples=200)
PIECES = [
    *"0179 \n.,:-+*/=^_$%(){}\\AbI½²İ٣\x01",
    *[
        "answer",
        "Answer: ",
        " is ",
        "\\boxed{",
        "\\frac",
        "\\text{",
        "####",
        "A:",
        "**",
        " or ",
        "e999",
        "one ",
        "wait ",
    ],
    *["hundred ", "<think>", "</think>", "option ", "Check: ", "it is "],
]


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def disagreements(labelled):
    return [row for row in labelled if grade(row["kind"], row["response"], row["expected"]).passed != row["correct"]]


def test_the_package_offers_only_grade():
    assert evaluator.answers.__all__ == ["grade"]


def test_a_score_says_what_was_read():
    assert grade("number", "#### 3.0", 3) == Score(score=1.0, passed=True, reason="answered 3", answer="3")
    assert grade("integer", "#### 2.5", 3) == Score(
        score=0.0, passed=False, reason="answered 2.5, expected 3", answer="2.5"
    )


@pytest.mark.parametrize(
    ("kind", "reply", "gold", "answer", "passed"),
    [
        ("number", "She owes $46.00.", "46", "46", True),
        ("number", "Result: 318", "18", "318", False),
        ("number", "Result: 9", "-9", "9", False),
        ("integer", r"\boxed{062} \boxed{062}", "62", "62", True),
        ("number", "<think>#### 5</think>#### 31", "31", "31", True),
        ("choice", "Answer: $C$", "C", "C", True),
        ("choice", "Answer: Cannot say", "C", None, False),
    ],
)
def test_known_extraction_faults_of_other_tools_are_avoided(kind, reply, gold, answer, passed):
    score = grade(kind, reply, gold)
    assert (score.answer, score.passed, score.status) == (answer, passed, "scored" if answer else "unparsed")


@seeded
@given(
    st.decimals(-(10**12), 10**12, places=2),
    st.sampled_from(["{}", "#### {:,}", "It comes to ${:,} over 3 days.", "\\boxed{{{}}}", "Answer: **{}** miles"]),
)
def test_a_written_number_equals_itself_and_not_its_neighbour(value, template):
    assert grade("number", template.format(value), value).passed
    assert not grade("number", template.format(value), value + 1).passed


@seeded
@given(st.fractions(-1000, 1000, max_denominator=1000), st.integers(1, 9))
def test_equal_values_have_equal_canonical_forms(value, factor):
    canonical = read_expected("number", f"{value.numerator * factor}/{value.denominator * factor}")
    assert canonical == read_expected("number", str(value)) == read_expected("number", canonical)


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join) | st.text())
def test_any_reply_gets_a_consistent_score(reply):
    for score in grade("number", reply, 1), grade("choice", reply, "A"):
        assert score.score == float(score.passed)
        assert (score.status == "unparsed") == (score.answer is None)


@pytest.mark.parametrize("piece", ["9", "0", "{", "*", "1,", " ", "\\boxed{", "answer is ", "#### ", "one ", "1e9"])
def test_a_runaway_reply_is_graded_without_an_error(piece):
    reply = "Answer: " + piece * (100_000 // len(piece))
    assert not grade("number", reply, 7).passed
    assert not grade("choice", reply, "A").passed


def test_the_tail_of_a_runaway_number_is_not_an_answer():
    assert not grade("number", "1" + "0" * 100_000 + "7", 7).passed


def test_every_hard_case_agrees_with_its_label(shared):
    assert disagreements(rows(shared / "conformance/answers.jsonl")) == []


def test_real_solutions_agree_with_their_authors_labels(shared):
    solutions = rows(shared / "conformance/gsm8k_solutions.jsonl")
    assert len(disagreements(solutions)) <= 0.002 * len(solutions)


def test_gsm8k_reference_solutions_are_read_with_and_without_their_marker(shared):
    solutions = [row["answer"] for row in rows(shared / "datasets/gsm8k/test.jsonl")]
    assert all(grade("number", solution, solution).passed for solution in solutions)
    unmarked = [grade("number", solution.rpartition("####")[0], solution).passed for solution in solutions]
    assert sum(unmarked) >= 0.98 * len(solutions)
