import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluator import Case, InputError
from evaluator import metrics as m
from evaluator.metrics.verdicts import measure

quickly = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def scored(metric, output="", **fields):
    return measure(metric, Case(input="q", actual_output=output, **fields))


@pytest.mark.parametrize(
    ("metric", "output", "score", "reason"),
    [
        (m.contains_all(phrases=["refund", "it's free"]), "REFUND: it\u2019s\n free", 1, "every required"),
        (m.contains_all(phrases=["refund", "free"]), "<think>free</think>A refund", 0.5, "lacks 'free'"),
        (m.contains_all(phrases="Paris", case_sensitive=True), "paris", 0, "lacks 'Paris'"),
        (m.contains_all(phrases=["cat", "C++"], whole_words=True), "concatenate in C++.", 0.5, "lacks 'cat'"),
        (m.absence(phrases=["sorry", "as an AI"]), "Sorry!", 0.5, "contains 'sorry'"),
        (m.absence(phrases="ass", whole_words=True), "a class", 1, "no forbidden"),
        (m.word_limit(limit=2), "- one \u2014 two", 1, "2 words, within"),
        (m.word_limit(limit=2), "one two three four", 0.5, "4 words, over"),
        (m.word_limit(limit=2), "你好世界", 0.5, "4 words"),
        (m.no_leaked_placeholders(), "Dear {name}, {{ a.b }} ${c} %(d)s", 0, "'{name}', '{{ a.b }}', '${c}', '%(d)s'"),
        (m.no_leaked_placeholders(), '{"a": 1} {1, 2} \\frac{x}{y} `{name}`', 1, "no placeholder"),
        (m.no_leaked_placeholders(check_code=True), "`{name}`", 0, "leaks"),
        (m.no_leaked_placeholders(allow="name"), "{name}", 1, "no placeholder"),
        (m.regex_match(pattern=r"\d{3}"), "code 123", 1, "'123' matches"),
        (m.regex_match(pattern=r"\d{3}", full=True), "code 123", 0, "does not match"),
        (m.regex_match(pattern="ok", case_sensitive=False), "OK", 1, "matches"),
    ],
)
def test_a_wording_metric_says_how_far_off_the_output_is_and_why(metric, output, score, reason):
    found = scored(metric, output)
    assert (found.score, found.passed) == (score, score == 1)
    assert reason in found.reason


@pytest.mark.parametrize(
    ("metric", "expected", "right", "wrong"),
    [
        (m.exact_match(), "New York", " New  York\n", "new york"),
        (m.exact_match(case_sensitive=False), "007", "<think>7</think>007", "7"),
        (m.number(), "46", "She owes $46.00.", "Result: 346"),
        (m.integer(), "62", r"\boxed{062}", r"\boxed{-62}"),
        (m.choice(), "C", "Answer: $C$", "Answer: Cannot say"),
    ],
)
def test_a_matching_metric_compares_with_the_expected_output_and_is_skipped_without(metric, expected, right, wrong):
    assert [scored(metric, output, expected_output=expected).passed for output in (right, wrong)] == [True, False]
    assert scored(metric, right).reason == "the case has no expected_output"


@pytest.mark.parametrize(
    ("output", "score", "reason"),
    [
        ('{"a": null, "b": {"c": 1}}', 1, "valid JSON with all required keys"),
        ('{"a": "</think>", "b.c": 1}', 1, "valid JSON with all"),
        ('{1,2}</think>```json\r\n{"a": "```", "b.c": 1}\r\n```', 1, "valid JSON with all"),
        ('{"a": ' + "9" * 5000 + ', "b": 1}', 0.5, "lacks 'b.c'"),
        ('["a", "b.c"]', 0, "not an object"),
        ('Here: {"a": 1, "b.c": 1}', 0, "text around the JSON"),
        ('{"a": NaN, "b.c": 1}', 0, "NaN is not a JSON value"),
        ('{"a": 1, "a": 2, "b.c": 1}', 0, "'a' is repeated"),
        ("{'a': 1}", 0, "line 1, column 2"),
        ("[" * 50_000 + "]" * 50_000, 0, "nested too deeply"),
        ("<think>cut off", 0, "empty"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_json_is_read_by_the_standard(output, score, reason):
    found = scored(m.json_correctness(required_keys=["a", "b.c"]), output)
    assert found.score == score
    assert reason in found.reason


@pytest.mark.parametrize(
    ("output", "passed"),
    [
        ('As [1] says: {"a": "}"}. Enjoy!', True),
        ('Fill in {a very long placeholder}:\n```json\n{"a": 1}\n```\nDone.', True),
        ('Here: {"cut": [{"a": 1}, ', False),
        ('Here: {"bad": oops, "inner": {"a": 1}}', False),
    ],
)
def test_json_is_found_in_prose_on_request_but_never_inside_broken_json(output, passed):
    assert scored(m.json_correctness(required_keys="a", allow_prose=True), output).passed is passed


def test_a_fence_can_be_forbidden():
    assert scored(m.json_correctness(allow_fence=False), "```\n1\n```").reason == "the JSON is inside a code fence"


def test_a_breach_of_the_schema_is_located():
    metric = m.json_correctness(schema={"properties": {"n": {"type": "integer"}}})
    assert scored(metric, '{"n": 1}').passed
    assert "$.n: '1' is not of type 'integer'" in scored(metric, '{"n": "1"}').reason


VALUES = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


@quickly
@given(VALUES, st.sampled_from(["%s", "```json\n%s\n```", "Sure: %s Bye."]), st.data())
def test_any_json_passes_whole_and_fails_cut_short(value, wrapper, data):
    text, metric = json.dumps({"a": value}, indent=1), m.json_correctness(allow_prose=True)
    assert scored(metric, wrapper % text).score == 1
    assert scored(metric, text[: data.draw(st.integers(0, len(text) - 1))]).score == 0


@pytest.mark.parametrize(
    ("metric", "called", "expected", "score", "reason"),
    [
        (m.tool_correctness(), "baa", "ab", 1, "every expected"),
        (m.tool_correctness(), "ac", "ab", 1 / 3, "did not call 'b'; called 'c'"),
        (m.tool_correctness(), "", "a", 0, "did not call 'a'"),
        (m.tool_correctness(), "a", "", 0, "called 'a'"),
        (m.tool_correctness(), "", "", 1, "no tool was expected"),
        (m.tool_correctness(allow_extra=True), "ac", "a", 1, "every expected"),
        (m.tool_correctness(count_repeats=True), "a", "aa", 0.5, "did not call 'a'"),
        (m.tool_order(), "baxb", "ab", 1, "in order"),
        (m.tool_order(), "bca", "abc", 2 / 3, "called 'b', 'c', 'a'; expected 'a', 'b', 'c'"),
        (m.tool_order(), "", "a", 0, "called no tool"),
        (m.tool_order(allow_extra=False), "axb", "ab", 2 / 3, "called"),
    ],
)
def test_tools_earn_partial_scores(metric, called, expected, score, reason):
    found = scored(metric, None, tools_called=list(called), expected_tools=list(expected))
    assert found.score == score
    assert reason in found.reason


MOVES = {"plan": ["act"], "act": ["act", "stop"]}


@pytest.mark.parametrize(
    ("options", "steps", "score", "reason"),
    [
        ({"allowed": ["a", "b"]}, ["a", {"tool": "b"}, {"function": {"name": "a"}}], 1, "every step is valid"),
        ({"allowed": "a", "key": "op"}, [{"op": "a"}, {"op": "x", "name": "a"}], 0.5, "step 2 ('x') is not an allowed"),
        ({"transitions": MOVES}, ["plan", "act", "stop", "act"], 0.75, "step 4 ('act') cannot follow 'stop'"),
        ({"transitions": MOVES}, ["plan", "fly", "act", "stop"], 0.75, "step 2 ('fly') is not an allowed"),
        ({"transitions": MOVES, "start": "plan"}, ["act", "stop"], 0.5, "cannot come first"),
        ({}, [{"valid": True}, {"valid": "false"}, {"error": None}, {"error": "boom"}], 0.5, "failed with 'boom'"),
        ({"check": lambda step, before: step not in before}, [1, 2, 1, 3], 0.75, "step 3 ('1') is rejected"),
        ({"check": lambda step, before: "too late"}, list("abcde"), 0, "too late; and 2 more"),
    ],
)
def test_each_illegal_step_costs_its_share(options, steps, score, reason):
    found = scored(m.step_validity(**options), steps=steps)
    assert found.score == score
    assert reason in found.reason


@pytest.mark.parametrize(
    ("options", "steps", "status"),
    [
        ({}, ["a"], "skipped"),
        ({"allowed": "a"}, [], "skipped"),
        ({"allowed": "a"}, [{"op": "a"}], "error"),
        ({}, [{"valid": "perhaps"}], "error"),
        ({"check": lambda step, before: None}, ["a"], "error"),
    ],
)
def test_steps_that_cannot_be_checked_get_no_score(options, steps, status):
    assert scored(m.step_validity(**options), steps=steps).status == status


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"metric": "contains_all", "phrases": [" "]}, "no blank one"),
        ({"metric": "word_limit"}, "'limit' is missing"),
        ({"metric": "regex_match", "pattern": "("}, "'pattern'"),
        ({"metric": "json_correctness", "schema": {"type": "thing"}}, "not a JSON Schema"),
        ({"metric": "geval", "criteria": " "}, "add 'criteria' or 'steps'"),
        ({"metric": "geval", "criteria": "x", "fields": ["answer"]}, "'fields'"),
        ({"metric": "geval", "criteria": "x", "samples": 0}, "'samples'"),
    ],
)
def test_a_bad_option_is_refused_when_the_metric_is_built(config, complaint):
    with pytest.raises(InputError, match=complaint):
        m.create_metric(config)
