"""`solver:` on a suite: a user's own, and those that are built in."""

import json
import math
from collections import Counter
from decimal import Decimal
from itertools import count

import pytest

from evaluator import InputError, define_solver, format_report, run
from tests.support.harness import cli, job_for, number_in, rows, running, save, stored_report, until
from tests.support.standin import Raw, Say, StandIn

PRICE = {"input": 1, "output": 1}
USER = {"endpoint": "e", "model": "customer", "price": PRICE, "params": {"max_tokens": 16}}
PLUGIN = """
from evaluator import define_solver
from evaluator.metrics import define_metric

WORDS = ["Check", "Doubt", "Recheck", "Settle"]

@define_solver()
def reflect(rounds: int = 4):
    async def solve(case, prompt, model):
        reply = await model.chat(prompt)
        for word in WORDS[:rounds]:
            reply = await model.chat(f"{word} {case.input} You said {reply.text}")
        return reply.text
    return solve

@define_metric
def anything():
    return lambda case: 1
"""


def right(model, prompt):
    return f"#### {number_in(prompt) + 1}"


def solving(server, folder, cases, solver, plugin=PLUGIN, **keys):
    (folder / "plugin.py").write_text(plugin)
    job = job_for(server, folder, cases, models=[{"name": "m", "price": PRICE}], workers=0, **keys)
    job["suites"][0]["solver"] = solver
    return job | {"plugins": [str(folder / "plugin.py")]}


def value(report, number=0):
    return next(iter(report.results[number].metrics.values())).value


def test_a_plugins_solver_is_run_billed_and_named(tmp_path):
    with StandIn(answer=right) as server:
        report = run(solving(server, tmp_path, 3, {"solver": "reflect", "rounds": 2}), tmp_path / "out")
    assert (value(report), len(server.calls)) == (1, 9)
    assert report.totals.cost_usd == Decimal(server.input_tokens + server.output_tokens) / 10**6
    assert "solver reflect rounds=2" in format_report(report)


@pytest.mark.parametrize(
    ("old", "new", "refused"),
    [("Doubt", "Wonder", True), ("You said", "It is", True), ("case: 1", "case: 0", False), ("\n@", "\n# x\n@", False)],
)
def test_only_an_edit_of_what_the_solver_uses_makes_a_new_identity(tmp_path, old, new, refused):
    with StandIn(answer=right) as server:
        run(solving(server, tmp_path, 1, "reflect"), tmp_path / "out")
        edited = solving(server, tmp_path, 1, {"solver": "reflect", "rounds": 4}, PLUGIN.replace(old, new))
        if refused:
            with pytest.raises(InputError, match="the code of the solver"):
                run(edited, tmp_path / "out")
        else:
            assert run(edited, tmp_path / "out").complete
    assert len(server.calls) == 5


def test_equal_messages_are_fresh_draws_under_a_seed_and_the_cache(tmp_path):
    async def thrice(case, prompt, model):
        return " ".join([(await model.chat(prompt)).text for _ in range(3)])

    numbers = count()
    with StandIn(answer=lambda *_: str(next(numbers))) as server:
        job = solving(server, tmp_path, 1, thrice, cache=True, params={"max_tokens": 9, "seed": 7})
        for name in "ab":
            run(job, tmp_path / name)
    assert [rows(tmp_path / name, "samples")[0]["actual_output"] for name in "ab"] == ["0 1 2"] * 2
    assert len({call.body["seed"] for call in server.calls}) == len(server.calls) == 3


@pytest.mark.parametrize("way", ["chat", "attempt"])
def test_what_a_solver_does_to_a_reply_does_not_reach_the_cache(tmp_path, way):
    async def taking(case, prompt, model):
        calls = (await getattr(model, way)(prompt)).tool_calls
        calls[0].name += "!"
        return f"{calls.pop().name} {len(calls)}"

    with StandIn(answer=lambda *_: Say(None, tool_calls=[("add", {})])) as server:
        job = solving(server, tmp_path, 1, taking, cache=True)
        for name in "ab":
            run(job, tmp_path / name)
    assert [rows(tmp_path / name, "samples")[0]["actual_output"] for name in "ab"] == ["add! 0"] * 2
    assert len(server.calls) == 1


def test_a_solver_that_swallows_the_budgets_end_stores_no_answer(tmp_path):
    async def stubborn(case, prompt, model):
        try:
            for number in range(100):
                await model.chat(f"{number} {'word ' * 200}")
        except Exception:
            return "#### 0"

    with StandIn(answer="1") as server:
        report = run(solving(server, tmp_path, 2, stubborn, budget_usd="0.003"), tmp_path / "out")
    assert server.calls and report.totals.cost_usd <= Decimal("0.003")
    assert (report.totals.samples, report.totals.missing) == (0, 2)


def test_what_a_solver_changes_or_drops_is_still_stored_as_it_was(tmp_path):
    async def meddle(case, prompt, model):
        case.expected_output, prompt[0]["content"] = "0", "Changed 5"
        return {"text": (await model.chat(prompt)).text.strip("#"), "retrieval_context": ["a fact"]}

    with StandIn(answer="#" + "word " * 40) as server:
        run(solving(server, tmp_path, 1, meddle), tmp_path / "out")
    (row,) = rows(tmp_path / "out", "samples")
    assert (row["expected_output"], row["status"], row["retrieval_context"]) == ("1", "truncated", ["a fact"])
    assert "What is 0 + 1?" in row["prompt"] and server.calls[0].prompt == "Changed 5"


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("return None", "the solver returned NoneType"),
        ("return {'text': '1', 'retrieval': []}", "did you mean 'retrieval_context'"),
        ("await model.chat(prompt, temprature=1)", "did you mean 'temperature'"),
        ("await model.chat(prompt, turn=1)", "no parameter 'turn'"),
        ("await model.role('user').chat(prompt)", "no role 'user'"),
        ("raise SystemExit(1)", "SystemExit(1) at plugin.py:2"),
    ],
)
def test_a_solvers_mistake_fails_its_sample_with_the_cause(tmp_path, body, told):
    plugin = f"async def mine(case, prompt, model):\n    {body}\n"
    with StandIn(answer=right) as server:
        (failure,) = run(solving(server, tmp_path, 1, "mine", plugin), tmp_path / "out").results[0].failures
    assert told in failure and not server.calls


@pytest.mark.parametrize(
    ("solver", "told"),
    [
        ("majority", "did you mean 'majority_vote'"),
        ({"solver": "majority_vote", "n": 0}, "the option 'n'"),
        ({"solver": "reflect", "round": 1}, "did you mean 'rounds'"),
        ("best_of", "needs a judge"),
        ("simulated_user", "needs the role 'user'"),
        (["single", "reflect"], "several go in `solvers`"),
        (define_solver(lambda: lambda case, prompt, model: ""), "no async function"),
    ],
)
def test_a_bad_solver_is_refused_before_any_call(tmp_path, solver, told):
    with StandIn(answer=right) as server, pytest.raises(InputError, match=told):
        run(solving(server, tmp_path, 1, solver), tmp_path / "out")
    assert not server.calls


def test_solvers_are_ranked_together_and_the_majority_is_read_by_the_metric(tmp_path):
    replies = ["It is 7.", "No idea.", "I make it 42", "No idea.", "The answer is 42.0"]
    suite = {"name": "s", "cases": [{"input": "6 x 7?", "expected_output": "42"}], "metrics": ["number"]}
    job = {
        "endpoints": {"e": {"api": "mock", "replies": replies}},
        "models": [{"name": "m", "endpoint": "e", "price": PRICE}],
        "suites": [suite | {"solvers": {"plain": None, "vote": "majority_vote"}}],
        "gates": [{"solver": "vote", "at_least": 1}],
    }
    report = run(job, tmp_path / "out")
    found = [(each.model, each.calls, value(report, number)) for number, each in enumerate(report.results)]
    assert found == [("m[solver=plain]", 1, 0), ("m[solver=vote]", 5, 1)]
    assert report.results[0].cost_usd < report.results[1].cost_usd and len(report.comparisons) == 1
    assert [gate.passed for gate in report.gates] == [True]
    assert cli("rescore", tmp_path / "out", "--metric", "exact_match").returncode == 0
    assert [len(each["metrics"]) for each in stored_report(tmp_path / "out")["results"]] == [2, 2]


def test_best_of_takes_the_judges_choice_and_hides_the_expected_output(tmp_path):
    def judge(model, prompt):
        answers = json.loads(prompt)["answers"]
        return json.dumps({"best": next(int(number) for number, text in answers.items() if text == "b")})

    with StandIn(answer=judge) as server:
        job = {
            "endpoints": {"e": {"api": "openai", "url": server.url}, "m": {"api": "mock", "replies": list("abc")}},
            "models": [{"name": "m", "endpoint": "m"}],
            "judge": USER,
            "suites": [
                {
                    "name": "s",
                    "cases": [{"input": "Pick.", "accepted_outputs": ["b", "secret"]}],
                    "metrics": ["exact_match"],
                    "solver": {"solver": "best_of", "n": 3},
                }
            ],
        }
        report = run(job, tmp_path / "out")
    assert (value(report), report.totals.roles["solver_judge"].calls) == (1, 1)
    assert "secret" not in json.dumps(server.calls[0].body)


def look_up(order: int):
    """An order's state."""
    return f"order {order} has shipped"


def support(server, cases=1, **keys):
    case = {"goal": "Learn where order 7 is.", "persona": "Curt.", "expected_output": "shipped"}
    suite = {"name": "s", "cases": [case | {"input": f"Hi {n}"} for n in range(cases)], "tools": [look_up]}
    return {
        "endpoints": {"e": {"api": "openai", "url": server.url, "limits": {"concurrency": 1}}},
        "models": [{"name": "agent", "endpoint": "e", "price": {"input": 0, "output": 0}}],
        "roles": {"user": USER},
        "suites": [suite | {"solver": "simulated_user", "metrics": ["contains_expected"]}],
    } | keys


def dialogue(model, prompt):
    if model == "customer":
        return "###STOP###" if "shipped" in prompt else "Order 7."
    if prompt == "Order 7.":
        return Say(None, tool_calls=[("look_up", {"order": 7})])
    return "Which order?" if prompt.startswith("Hi") else "It has shipped."


def test_a_simulated_user_talks_until_done_and_has_its_own_line(tmp_path):
    with StandIn(answer=dialogue) as server:
        server.answer = lambda model, _: dialogue(model, server.calls[-1].body["messages"][-1]["content"])
        report = run(support(server), tmp_path / "out")
        with pytest.raises(InputError, match="the role user"):
            run(support(server, roles={"user": USER | {"model": "other"}}), tmp_path / "out")
    heard = [call.body for call in server.calls if call.model == "customer"]
    assert "Curt." in heard[0]["messages"][0]["content"] and "tools" not in heard[0]
    assert [turn["role"] for turn in heard[1]["messages"]] == ["system", *["user", "assistant"] * 2, "user"]
    bill = report.totals.roles["user"]
    assert (value(report), bill.calls, bill.cost_usd, report.totals.generation_cost_usd) == (
        1,
        2,
        report.totals.cost_usd,
        0,
    )
    assert "user played by customer" in format_report(report) and "The role user (customer)" in format_report(report)


def test_a_budget_finishes_conversations_when_only_the_role_is_paid(tmp_path):
    with StandIn(answer=dialogue) as server:
        server.answer = lambda model, _: dialogue(model, server.calls[-1].body["messages"][-1]["content"])
        report = run(support(server, 60, budget_usd="0.006"), tmp_path / "out")
    assert 5 < report.totals.samples < 60 and report.totals.cost_usd <= Decimal("0.006")
    assert report.totals.roles["user"].calls <= 2 * report.totals.samples + 2


def test_an_answers_price_includes_its_roles_also_from_the_cache(tmp_path):
    with StandIn(answer=dialogue) as server:
        server.answer = lambda model, _: dialogue(model, server.calls[-1].body["messages"][-1]["content"])
        job = support(server, cache=True, roles={"user": USER | {"cache": True}})
        bought, cached = (run(job, tmp_path / name).results[0] for name in ("a", "b"))
    assert (bought.role_cost_usd > 0, cached.calls) == (True, 0)
    assert bought.cost_per_1000_answers_usd == cached.cost_per_1000_answers_usd == 1000 * bought.role_cost_usd


def test_a_roles_fault_is_never_the_models_zero(tmp_path):
    too_long = Raw(400, json.dumps({"error": {"message": "context length exceeded"}}))
    with StandIn(answer=lambda model, _: too_long if model == "customer" else "Hello.") as server:
        (result,) = run(support(server), tmp_path / "out").results
    assert (result.errors, result.metrics["contains_expected"].scored) == (1, 0)
    assert next(iter(result.failures)).startswith("(user) customer")


def test_a_case_without_a_goal_is_refused(tmp_path):
    with StandIn(answer=dialogue) as server, pytest.raises(InputError, match="needs the column 'goal'"):
        job = support(server)
        del job["suites"][0]["cases"][0]["goal"]
        run(job, tmp_path / "out")
    assert not server.calls


STEPS = ["What", "Check", "Doubt", "Recheck", "Settle"]


@pytest.mark.slow
def test_five_calls_on_two_actors_keep_the_budget_and_finish_what_it_pays_for(cluster, tmp_path):
    with StandIn(answer=right) as server:
        job = solving(server, tmp_path, 200, "reflect", budget_usd="0.006") | {"workers": 2}
        assert cli("run", save(job, tmp_path), "--out", tmp_path / "out", env=cluster.env).returncode == 3
    finished, spent = stored_report(tmp_path / "out")["totals"]["samples"], server.input_tokens + server.output_tokens
    payable = 6000 / (5 * spent / len(server.calls))
    assert spent <= 6000 and 0.8 * payable <= finished < 200 and len(server.calls) <= 5 * finished + 4


@pytest.mark.slow
def test_a_kill_at_each_of_five_calls_on_two_actors_buys_no_stored_reply_again(cluster, tmp_path):
    """Sample n is killed in its call n."""

    def latency(model, prompt):
        return math.inf if prompt.startswith(STEPS[number_in(prompt)]) else 0

    with StandIn(answer=right, latency=latency) as server:
        job = solving(server, tmp_path, 5, "reflect", budget_usd=100) | {"workers": 2}
        with running(job, tmp_path, env=cluster.env):
            until(lambda: len(server.calls) == 15, 200)
            until(lambda: '"calls": 10,' in cli("report", tmp_path / "out", "--json").stdout)
        server.latency = 0
        assert value(run(job, tmp_path / "out", workers=0)) == 1
    assert Counter(call.prompt.split()[0] for call in server.answered) == dict.fromkeys(STEPS, 5)
