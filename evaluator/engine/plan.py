"""Checks a job and expands it into models and suites, before any call is made."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec

from evaluator.engine.endpoints import BUILT_IN, EndpointPlan, plan_endpoint
from evaluator.engine.judge import DEFAULT_MAX_TOKENS, scorer_for
from evaluator.errors import InputError, suggest
from evaluator.job.schema import Endpoint, Job, Model, Params
from evaluator.job.source import JobSource, Place
from evaluator.pricing.tariffs import Free, JobPrice, ListPrice, Tariff, Unknown
from evaluator.providers.base import Connection
from evaluator.providers.registry import create_provider
from evaluator.records.call import ServerFacts
from evaluator.records.case import Case
from evaluator.suites.base import Suite
from evaluator.suites.registry import SUITES
from evaluator.suites.spool import Spool
from evaluator.worker.messages import Scorer

MAX_MODELS = 2_000
MAX_SAMPLES = 200_000_000
_LONGEST_FOLDER_NAME = 240
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass
class SuitePlan:
    name: str
    suite: Suite
    spool: Spool
    scorers: list[Scorer]
    samples: int
    """For each model."""
    seed: int

    @property
    def repeats(self) -> int:
        return -(-self.samples // len(self.spool))

    @property
    def judge_calls(self) -> int:
        """For each sample."""
        return sum(scorer.metric.judge_calls for scorer in self.scorers if scorer.judge_params is not None)

    def case(self, position: int, repeat: int) -> Case:
        return self.suite.vary(self.spool.case(position), repeat, self.seed)

    def packed(self, position: int, repeat: int) -> bytes:
        return msgspec.msgpack.encode(self.case(position, repeat)) if self.suite.varies else self.spool.packed(position)


@dataclass(eq=False)
class ModelPlan:
    name: str
    place: Place
    spec: Model
    grid: dict[str, Any]
    endpoint: EndpointPlan
    tariff: Tariff
    weights: str | None
    """Where a managed model's weights are."""
    params: list[dict[str, Any]]
    """For each suite."""
    fingerprint: str | None = None
    facts: dict[str, ServerFacts] = field(default_factory=dict)
    """What each replica says of itself, once it has been asked."""

    @property
    def wire_model(self) -> str:
        return self.spec.model or self.spec.name


@dataclass
class Plan:
    name: str
    job: Job
    source: JobSource
    models: list[ModelPlan] = field(default_factory=list)
    suites: list[SuitePlan] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    judge: ModelPlan | None = None
    """Set if some metric needs it."""

    @property
    def callees(self) -> list[ModelPlan]:
        """The models, then the judge."""
        return [*self.models, self.judge] if self.judge else self.models

    @property
    def samples(self) -> int:
        return len(self.models) * sum(suite.samples for suite in self.suites)

    def close(self) -> None:
        for suite in self.suites:
            suite.spool.close()


def make_plan(source: JobSource) -> Plan:
    job = source.validate(Job, source.data)
    plan = Plan(job.name or Path(source.label).stem, job, source)
    suites = [_suite(source, index, entry) for index, entry in enumerate(job.suites)]
    _check_names(source, "suites", [(("suites", index), suite.label) for index, suite in enumerate(suites)])
    endpoints = {name: plan_endpoint(name, settings, source) for name, settings in job.endpoints.items()}
    for index, spec in enumerate(job.models):
        for model in _expand(plan, ("models", index), spec, endpoints, suites):
            plan.models.append(model)
            if len(plan.models) > MAX_MODELS:
                raise source.error(model.place, f"a job may hold {MAX_MODELS:,} models, grids included; split it")
    _check_names(source, "models", [(model.place, model.name) for model in plan.models])
    judge = _judge(plan, endpoints, len(suites))
    try:
        for index, suite in enumerate(suites):
            with source.at("suites", index):
                plan.suites.append(_load(plan, suite, judge))
        plan.judge = judge if any(suite.judge_calls for suite in plan.suites) else None
        if plan.samples > MAX_SAMPLES:
            raise source.error([], f"has {plan.samples:,} samples, and a run may hold {MAX_SAMPLES:,}; split it")
    except BaseException:
        plan.close()
        raise
    return plan


def _load(plan: Plan, suite: Suite, judge: ModelPlan | None) -> SuitePlan:
    job = plan.job
    given = {"max_tokens": DEFAULT_MAX_TOKENS} | (job.judge.params.given() if job.judge else {})
    provider, model = (judge.endpoint.provider, judge.wire_model) if judge else (None, "")
    scorers = [scorer_for(metric, provider, model, given) for metric in suite.scorers(plan.source)]
    if judge is None and (needy := [each.metric.name for each in scorers if each.metric.kind == "judge"]):
        if suite.needs_a_judge:
            raise InputError("its grader needs a judge; add judge: {endpoint: ..., model: ...} to the job")
        plan.warnings.append(f"{suite.label}: {', '.join(needy)} will be skipped, as the job names no judge")
    spool = Spool(suite, plan.source.path(suite.path) if suite.path else None, job.seed)
    samples = suite.samples or len(spool) * (suite.repeats or job.repeats)
    return SuitePlan(suite.label, suite, spool, scorers, samples, job.seed)


def _judge(plan: Plan, endpoints: dict[str, EndpointPlan], suites: int) -> ModelPlan | None:
    """The job's `params` are for the models under test, and do not reach it."""
    if (judge := plan.job.judge) is None:
        return None
    spec = Model(name="judge", endpoint=judge.endpoint, model=judge.model, price=judge.price, limits=judge.limits)
    endpoint = _endpoint_for(plan.source, ["judge"], spec, endpoints)
    given = {"max_tokens": DEFAULT_MAX_TOKENS} | judge.params.given()
    params = {key: value for key, value in given.items() if value is not None}
    with plan.source.at("judge"):
        plan.warnings += [f"the judge: {text}" for text in endpoint.provider.check(judge.model, params)]
    return ModelPlan(
        f"(judge) {judge.model}", ["judge"], spec, {}, endpoint, _tariff(spec, endpoint), None, [params] * suites
    )


def _suite(source: JobSource, index: int, entry: dict[str, Any]) -> Suite:
    if "suite" not in entry:
        raise source.error(("suites", index), f"the key 'suite' is missing; add it, with one of: {', '.join(SUITES)}")
    kind = str(entry["suite"])
    if kind not in SUITES:
        raise source.error(("suites", index, "suite"), f"unknown suite '{kind}'; {suggest(kind, SUITES)}")
    return source.validate(SUITES[kind], entry, "suites", index)


def _check_names(source: JobSource, what: str, named: list[tuple[Place, str]]) -> None:
    """Each name becomes a folder, on file systems that may ignore case."""
    seen: Counter[str] = Counter()
    for place, name in named:
        seen[name.casefold()] += 1
        if seen[name.casefold()] > 1:
            raise source.error(place, f"two {what} are called '{name}'; give each a `name` of its own")
        if name == _NULL_PARTITION:
            raise source.error(place, f"Parquet readers take the name '{name}' for a missing value; choose another")
        if len(quote(name, safe="")) > _LONGEST_FOLDER_NAME:
            raise source.error(place, f"the name '{name[:40]}…' is too long for a folder; shorten it")


def _expand(
    plan: Plan, place: Place, spec: Model, endpoints: dict[str, EndpointPlan], suites: list[Suite]
) -> Iterator[ModelPlan]:
    source = plan.source
    weights = spec.gguf and (spec.gguf if "://" in spec.gguf else str(source.path(spec.gguf)))
    for key, listed in spec.grid.items():
        if len(set(map(_spell, listed))) < len(listed):
            raise source.error((*place, "grid", key), "lists the same value twice; keep one")
    for values in itertools.product(*spec.grid.values()):
        point = dict(zip(spec.grid, values, strict=True))
        checked = source.validate(Params, point, *place, "grid").given()
        # A count is one model whether it is written 40 or 40.0.
        point |= {key: value for key, value in checked.items() if isinstance(value, int)}
        name = spec.name + (f"[{','.join(f'{k}={_spell(v)}' for k, v in point.items())}]" if point else "")
        own = spec.params.given() | checked
        layered = [plan.job.params.given() | suite.params.given() | own for suite in suites]
        params = [{key: value for key, value in layer.items() if value is not None} for layer in layered]
        endpoint = _endpoint_for(source, place, spec, endpoints)
        wire_model = spec.model or spec.name
        with source.at(*place):
            warnings = [f"{name}: {text}" for each in params for text in endpoint.provider.check(wire_model, each)]
        plan.warnings.extend(dict.fromkeys(warnings))
        yield ModelPlan(name, place, spec, point, endpoint, _tariff(spec, endpoint), weights, params)


def _spell(value: Any) -> str:
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value, separators=(",", ":"))


def _endpoint_for(source: JobSource, place: Place, spec: Model, endpoints: dict[str, EndpointPlan]) -> EndpointPlan:
    if spec.endpoint is None:
        # The points of a grid share one server. No job can name this key, as names hold no line breaks.
        return endpoints.setdefault(
            f"\n{place}",
            EndpointPlan(spec.name, Endpoint(api="llamacpp"), [], create_provider(Connection(api="llamacpp"))),
        )
    if spec.endpoint not in endpoints:
        if spec.endpoint not in BUILT_IN:
            known = [name for name in [*endpoints, *BUILT_IN] if name.isprintable()]
            is_address = "://" in spec.endpoint
            remedy = "define it under `endpoints` and give its name" if is_address else suggest(spec.endpoint, known)
            raise source.error((*place, "endpoint"), f"no endpoint has this name; {remedy}")
        endpoints[spec.endpoint] = plan_endpoint(
            spec.endpoint, Endpoint.model_validate(BUILT_IN[spec.endpoint]), source
        )
    return endpoints[spec.endpoint]


def _tariff(spec: Model, endpoint: EndpointPlan) -> Tariff:
    if spec.price:
        return JobPrice(spec.price)
    if endpoint.provider.self_hosted:
        return Free()
    if endpoint.vendor and endpoint.vendor.price_id:
        listed = ListPrice(endpoint.vendor.price_id, spec.model or spec.name)
        if listed.matched_model():
            return listed
    return Unknown()
