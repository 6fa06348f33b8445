"""Asks each server what it is, at no cost, so that a wrong address or key ends the run before it begins."""

import asyncio
import logging
import time

import aiohttp

from evaluator.engine.models import ModelPlan
from evaluator.engine.plan import Plan
from evaluator.providers.http import open_session
from evaluator.records.call import Failure, Fault, ServerFacts
from evaluator.records.location import public_location

LOADING_PATIENCE_S = 1800

log = logging.getLogger("evaluator")


def require_keys(plan: Plan, models: list[ModelPlan]) -> None:
    for model in models:
        if unset := model.endpoint.unset:
            message = f"the endpoint '{model.endpoint.name}' needs {unset[0]}, which is not set; export it"
            raise plan.source.error(model.place, message)


async def inspect_servers(plan: Plan, models: list[ModelPlan], *, must_answer: bool = True) -> dict[str, str]:
    """Fill in each model's facts. Return the models that a server turns away, each with the reason."""
    async with open_session() as http:
        wanted = {(m.endpoint.name, m.wire_model, url): m for m in models for url in m.endpoint.urls}
        answers = await asyncio.gather(*(inspect(http, model, url) for (_, _, url), model in wanted.items()))
    found = dict(zip(wanted, answers, strict=True))
    refused: dict[str, str] = {}
    for model in models:
        replies = {url: found[model.endpoint.name, model.wire_model, url] for url in model.endpoint.urls}
        model.facts = {url: reply for url, reply in replies.items() if isinstance(reply, ServerFacts)}
        for url, reply in replies.items():
            if not isinstance(reply, Failure):
                continue
            problem = f"{public_location(url)} ({reply.message})"
            if reply.fault is not Fault.UNREACHABLE or not (model.facts or must_answer):
                refused[model.name] = stop_reason(model, reply)
            elif not model.facts:
                place = ("endpoints", model.endpoint.name)
                raise plan.source.error(place, f"cannot reach {problem}; start the server, or mend the address")
            else:
                plan.warnings.append(f"cannot reach {problem}; it is set aside until it answers")
        if len(served := {facts.weights for facts in model.facts.values() if facts.weights}) > 1:
            files = " and ".join(sorted(served))
            plan.warnings.append(f"the replicas of '{model.endpoint.name}' serve different files ({files})")
    return refused


async def inspect(http: aiohttp.ClientSession, model: ModelPlan, url: str) -> ServerFacts | Failure:
    give_up_at = time.monotonic() + LOADING_PATIENCE_S
    announced = False
    while isinstance(found := await model.endpoint.provider.inspect(http, url, model.wire_model), ServerFacts):
        if not found.loading:
            break
        if time.monotonic() > give_up_at:
            return Failure(Fault.UNREACHABLE, f"it is still loading after {LOADING_PATIENCE_S} s")
        if not announced:
            log.info("Waiting for %s to load its model", public_location(url))
            announced = True
        await asyncio.sleep(0.25)
    return found


def stop_reason(model: ModelPlan, failure: Failure) -> str:
    endpoint = model.endpoint
    match failure.fault:
        case Fault.BAD_KEY:
            remedy = f"check {endpoint.variables[0]}" if endpoint.variables else "name its variable in api_key_env"
            return f"The endpoint '{endpoint.name}' refused the key ({failure.message}); {remedy}"
        case Fault.NO_CREDIT:
            return f"The account behind '{endpoint.name}' is out of money ({failure.message}); add credit"
        case Fault.BAD_MODEL:
            return f"'{endpoint.name}' does not serve '{model.wire_model}' ({failure.message}); check `model`"
        case Fault.THROTTLED:
            return f"The quota of '{endpoint.name}' stays shut ({failure.message}); wait, or raise patience_s"
    return f"The endpoint '{endpoint.name}' keeps failing ({failure.message}); check the server"
