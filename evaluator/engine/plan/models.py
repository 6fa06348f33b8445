"""Turns a job's models and judge into what is called: an endpoint, parameters and a price for each."""

import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from evaluator.engine.plan.endpoints import BUILT_IN, EndpointPlan, plan_endpoint
from evaluator.engine.plan.managed import ENGINES, runs_llama_server
from evaluator.errors import InputError, suggest
from evaluator.job.schema import Endpoint, Judge, Model, Params, Server
from evaluator.job.source import JobSource, Place, Source
from evaluator.providers.base import Connection, Provider
from evaluator.providers.batches.base import BatchApi
from evaluator.providers.batches.registry import batch_api_of
from evaluator.providers.prices.listed import ListPrice
from evaluator.providers.prices.tariffs import Free, JobPrice, Tariff, Unknown
from evaluator.providers.registry import create_provider
from evaluator.records.call import SOLVER_JUDGE, Role, ServerFacts
from evaluator.solvers.base import JUDGE
from evaluator.suites.abilities import ChoosesParams, FitsParams
from evaluator.suites.base import Suite

JUDGE_DEFAULTS = {"max_tokens": 1024}


_PLAIN_CAP = 512
"""Servers default to 16 tokens on this route, or to no end, which a base model takes literally."""
_APPLY_TO_LIKELIHOOD = ("top_logprobs", "cache_prompt", "extra_body")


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
    warnings: list[str] = field(default_factory=list)
    offline: bool = False
    """It is never called."""
    fingerprint: str | None = None
    projector: str | None = None
    projector_fingerprint: str | None = None
    facts: dict[str, ServerFacts] = field(default_factory=dict)
    """What each replica says of itself, once it has been asked."""
    role: Role = "generation"
    cached: bool = False
    """Whether its replies are sought in the reply cache, and kept there."""
    batch: bool = False
    """Whether its calls are bought in batches."""
    optional_params: list[str] = field(default_factory=list)
    """Those that a suite chose and the job did not set, and that a server may refuse."""
    has_batches_out: bool = False
    """An earlier sitting's. They are collected whatever the job says now."""

    contexts: list[int] = field(default_factory=list)
    """The tokens that a managed model needs in a slot, for each suite."""

    @property
    def server(self) -> Server:
        return self.spec.server or Server()

    @property
    def context(self) -> int | None:
        return max(self.contexts, default=self.server.context)

    @property
    def uses_batches(self) -> bool:
        return self.batch or self.has_batches_out

    @property
    def batch_api(self) -> type[BatchApi] | None:
        return batch_api_of(self.endpoint.provider.connection)

    @cached_property
    def wire_model(self) -> str:
        return self.spec.model or self.spec.name


def expand_model(
    source: Source,
    place: Place,
    spec: Model,
    endpoints: dict[str, EndpointPlan],
    inherited: list[dict[str, Any]],
    suites: Sequence[Suite] = (),
) -> Iterator[ModelPlan]:
    """One model for each point of its grid. `inherited` holds the parameters that each suite starts from."""
    weights = spec.written_weights and source.location(spec.written_weights)
    fitting = [(index, suite) for index, suite in enumerate(suites) if isinstance(suite, FitsParams)]
    for key, listed in spec.grid.items():
        if len(set(map(_spell, listed))) < len(listed):
            raise source.error((*place, "grid", key), "lists the same value twice; keep one")
    endpoint, wire_model = _endpoint_for(source, place, spec, endpoints), spec.model or spec.name
    for values in itertools.product(*spec.grid.values()):
        point = dict(zip(spec.grid, values, strict=True))
        checked = source.validate(Params, point, *place, "grid").given()
        # A count is one model whether it is written 40 or 40.0.
        point |= {key: value for key, value in checked.items() if isinstance(value, int)}
        name = spec.name + (f"[{','.join(f'{k}={_spell(v)}' for k, v in point.items())}]" if point else "")
        own = spec.params.given() | checked
        layered = [layer | own for layer in inherited]
        params = [{key: value for key, value in layer.items() if value is not None} for layer in layered]
        warnings = []
        optional = _let_suites_choose(params, suites, endpoint, wire_model)
        for index, suite in fitting:
            params[index], changes = suite.fit_params(endpoint.settings.api, wire_model, params[index])
            warnings += [f"{name}: {text}" for text in changes]
        with source.at(*place):
            batch = goes_in_batches(spec, endpoint, suites, params)
            params = fit_to_route(params, suites, spec, endpoint)
            warnings += [f"{name}: {text}" for each in params for text in endpoint.provider.check(wire_model, each)]
        yield ModelPlan(
            name,
            place,
            spec,
            point,
            endpoint,
            _tariff(spec, endpoint),
            weights,
            params,
            warnings,
            batch=batch,
            optional_params=optional,
            projector=spec.mmproj and source.location(spec.mmproj),
        )


def _let_suites_choose(
    params: list[dict[str, Any]], suites: Sequence[Suite], endpoint: EndpointPlan, model: str
) -> list[str]:
    """Put each one's choice in `params`. Return the parameters that every suite which sends them can do without."""
    optional: dict[int, list[str]] = {}
    for index, suite in enumerate(suites):
        if isinstance(suite, ChoosesParams):
            choices = list(suite.param_choices(endpoint.settings.api, params[index]))
            usual = []
            with suppress(InputError):  # it is raised again, with its place
                usual = endpoint.provider.check(model, choices[-1])
            params[index] = next(
                (each for each in choices if takes(endpoint.provider, model, each, usual)), choices[-1]
            )
            optional[index] = suite.optional_params
    needed = {name for index, each in enumerate(params) for name in each if name not in optional.get(index, ())}
    return sorted({name for names in optional.values() for name in names} - needed)


def takes(provider: Provider, model: str, params: dict[str, Any], usual_warnings: list[str]) -> bool:
    """Whether it accepts them, with no further warning."""
    try:
        return provider.check(model, params) == usual_warnings
    except InputError:
        return False


def judge_model(source: Source, judge: Judge, endpoints: dict[str, EndpointPlan], suites: int) -> ModelPlan:
    """The job's `params` are for the models under test, and do not reach it."""
    return _helper_model(source, ["judge"], "judge", judge, endpoints, suites, cached=judge.cache)


def role_model(source: JobSource, name: str, endpoints: dict[str, EndpointPlan], suites: int) -> ModelPlan:
    """Its replies are part of the answers, so they are cached only if those are, or if it says so itself."""
    job = source.job
    if name == JUDGE and job.judge:
        return _helper_model(source, ["judge"], SOLVER_JUDGE, job.judge, endpoints, suites, cached=job.cache)
    cached = role.cache if "cache" in (role := job.roles[name]).model_fields_set else job.cache
    return _helper_model(source, ["roles", name], name, role, endpoints, suites, cached=cached)


def _helper_model(
    source: Source,
    place: Place,
    role: Role,
    given: Judge,
    endpoints: dict[str, EndpointPlan],
    suites: int,
    *,
    cached: bool,
) -> ModelPlan:
    spec = Model(name=f"({role}) {given.model}", **{key: value for key, value in given if key != "cache"})
    model = next(expand_model(source, place, spec, endpoints, [JUDGE_DEFAULTS] * suites))
    model.role, model.cached = role, cached and not model.endpoint.provider.reads_the_sample
    return model


def offline_model(name: str, suites: int, entry: str | None = None) -> ModelPlan:
    """Stands for answers that exist already."""
    endpoint = EndpointPlan("none", Endpoint(api="mock"), [], create_provider(Connection(api="mock")))
    return ModelPlan(
        name, [], Model(name=entry or name, endpoint="none"), {}, endpoint, Free(), None, [{}] * suites, offline=True
    )


def _spell(value: Any) -> str:
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value, separators=(",", ":"))


def _endpoint_for(source: Source, place: Place, spec: Model, endpoints: dict[str, EndpointPlan]) -> EndpointPlan:
    if spec.endpoint is None:
        engine, takes_any_name = ENGINES[spec.engine], runs_llama_server(spec.engine, spec.server or Server())
        connection = Connection(api=engine.api, vendor=engine.vendor, asks_the_listed_model=not takes_any_name)
        return EndpointPlan(spec.name, Endpoint(api=engine.api), [], create_provider(connection))
    if spec.endpoint not in endpoints:
        if spec.endpoint not in BUILT_IN:
            known = [*endpoints, *BUILT_IN]
            is_address = "://" in spec.endpoint
            remedy = "define it under `endpoints` and give its name" if is_address else suggest(spec.endpoint, known)
            raise source.error((*place, "endpoint"), f"no endpoint has this name; {remedy}")
        endpoints[spec.endpoint] = plan_endpoint(
            spec.endpoint, Endpoint.model_validate(BUILT_IN[spec.endpoint]), source, []
        )
    return endpoints[spec.endpoint]


def _tariff(spec: Model, endpoint: EndpointPlan) -> Tariff:
    if spec.price:
        return JobPrice(spec.price)
    if endpoint.provider.self_hosted or spec.written_weights:
        return Free()
    if endpoint.vendor and endpoint.vendor.price_id:
        listed = ListPrice(endpoint.vendor.price_id, spec.model or spec.name)
        if listed.matched_model():
            return listed
        if endpoint.provider.connection.vendor:  # its replies may still name a model that is listed
            return replace(listed, source=Unknown.source)
    return Unknown()


def fit_to_route(
    params: list[dict[str, Any]], suites: Sequence[Suite], model: Model, endpoint: EndpointPlan
) -> list[dict[str, Any]]:
    """`params` has an entry for each suite. An endpoint that lacks a route is refused."""
    fitted = params
    if not model.chat:
        if not endpoint.provider.completes_text:
            raise InputError(f"has chat: false, but '{endpoint.name}' makes no plain completions; remove it")
        fitted = [{"max_tokens": _PLAIN_CAP} | each | {"chat": False} for each in params]
        for index, suite in enumerate(suites):
            if stops := suite.end_of_a_plain_reply():
                fitted[index].setdefault("stop", stops)
    for index, suite in enumerate(suites):
        if suite.generates:
            continue
        if endpoint.provider.likelihood_method is None:
            raise InputError(
                f"{suite.label} needs the log-probabilities of given text, which '{endpoint.name}' does not give; "
                "serve the model with llama-server, vLLM or SGLang, or use a suite that generates (scoring: generate)"
            )
        fitted[index] = {name: params[index][name] for name in _APPLY_TO_LIKELIHOOD if name in params[index]}
        fitted[index]["max_tokens"] = 1
    return fitted


def goes_in_batches(
    model: Model, endpoint: EndpointPlan, suites: Sequence[Suite], params: list[dict[str, Any]]
) -> bool:
    if not (endpoint.settings.batch if model.batch is None else model.batch):
        return False
    if obstacle := obstacle_to_batches(model, endpoint, suites, params):
        raise InputError(f"cannot go in batches, as {obstacle}; give it batch: false")
    return True


def obstacle_to_batches(
    model: Model, endpoint: EndpointPlan, suites: Sequence[Suite], params: list[dict[str, Any]]
) -> str | None:
    if batch_api_of(endpoint.provider.connection) is None:
        return f"batches are supported only at OpenAI and Anthropic, and '{endpoint.name}' is neither"
    if len(endpoint.urls) > 1:
        return f"'{endpoint.name}' has several addresses, and a batch is kept at one"
    if not model.chat:
        return "they hold chat requests, and it has chat: false"
    if scored := next((suite for suite in suites if not suite.generates), None):
        return f"{scored.label} needs the log-probabilities of given text"
    if waiting := next((suite for suite in suites if not suite.can_wait_for_batches), None):
        return f"the containers of {waiting.label} would wait hours for each reply"
    if any("speed" in each.get("extra_body", {}) for each in params):
        return "they refuse the `speed` in its extra_body"
    return None
