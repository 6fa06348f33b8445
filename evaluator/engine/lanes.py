"""The driver's view of each model while a run goes on."""

import asyncio
import math
from collections import deque
from dataclasses import dataclass, field
from decimal import Decimal

from evaluator.engine.backlog import Backlog, Unscored
from evaluator.engine.models import ModelPlan
from evaluator.engine.plan import Plan
from evaluator.engine.tally import SuiteTally, Tally
from evaluator.job.schema import Limits, Server
from evaluator.limits.gate import Channel, Gate, Ticket
from evaluator.limits.replicas import Replica
from evaluator.records.call import Failure
from evaluator.records.tables import ZERO


@dataclass(eq=False)
class Lane:
    """One model's samples on their way through the run."""

    number: int
    model: ModelPlan
    backlog: Backlog
    channel: Channel
    tally: Tally
    asks: deque["Lease"] = field(default_factory=deque)
    """Samples that wait for another permit. They go before new ones."""
    leased: int = 0
    unanswered: int = 0
    stopped: str | None = None
    needs_no_server: asyncio.Event = field(default_factory=asyncio.Event)
    held_back_by: str | None = None
    turn: int = 0
    looked_up: int = -1
    """The last step that was sought in the cache, under `cache_key`."""
    cache_key: bytes | None = None
    denied_for_budget: bool = False
    latency_s: float = math.inf
    running: dict[str, int] = field(default_factory=dict)
    standing_by: dict[str, int] = field(default_factory=dict)
    last_failure: Failure | None = None
    failing_since: float | None = None
    failures_in_a_row: int = 0

    @property
    def has_new_work(self) -> bool:
        return self.backlog.head >= 0 and not self.stopped

    def note_progress(self) -> None:
        if not self.has_new_work and not self.unanswered:
            self.needs_no_server.set()


@dataclass(slots=True, eq=False)
class Lease:
    """A sample that has left the backlog."""

    key: int
    lane: Lane
    suite: int
    position: int
    repeat: int
    prompt_bytes: int
    worker: str = ""
    answer: bytes | Unscored | None = None
    """The journal record that holds its answer, or the answer's row: scoring can be redone without another call."""
    earmark: Decimal = ZERO
    """Budget kept for its next attempt."""
    for_judge: Decimal = ZERO
    """Budget kept for judging it."""
    cache_key: bytes | None = None
    owner: "Lease | None" = None
    """In the judge's lane, the sample that is being judged."""


@dataclass(slots=True)
class Issued:
    """A permit that is out."""

    lease: Lease
    worker: str
    ticket: Ticket
    reserved: Decimal


def build_lanes(plan: Plan, backlogs: list[Backlog]) -> list[Lane]:
    gates: dict[int, Gate] = {}
    channels: dict[tuple[int, str], Channel] = {}
    lanes = []
    for number, (model, backlog) in enumerate(zip(plan.callees, backlogs, strict=True)):
        endpoint = model.endpoint
        neighbours = [other for other in plan.callees if other.endpoint is endpoint]
        if id(endpoint) not in gates:
            gates[id(endpoint)] = _gate(neighbours)
        if (key := (id(endpoint), model.wire_model)) not in channels:
            limits = tightest([other.spec.limits for other in neighbours if other.wire_model == model.wire_model])
            channels[key] = Channel(gates[id(endpoint)], limits)
        suites = [
            SuiteTally(suite.name, suite.samples, done)
            for suite, done in zip(plan.suites, backlog.answered, strict=True)
            if model is not plan.judge
        ]
        lanes.append(Lane(number, model, backlog, channels[key], Tally(suites)))
        lanes[-1].note_progress()
    return lanes


def tightest(limits: list[Limits]) -> Limits:
    least = {
        key: min(filter(None, (getattr(each, key) for each in limits)), default=None) for key in Limits.model_fields
    }
    return Limits(**least)


def _gate(models: list[ModelPlan]) -> Gate:
    first = models[0]
    settings = first.endpoint.settings
    slots = {url: facts.slots for model in models for url, facts in model.facts.items() if facts.slots}
    # A replica that is down now is taken to be like the smallest of the others.
    replicas = [Replica(url, slots.get(url, min(slots.values(), default=None))) for url in first.endpoint.urls]
    total = sum(replica.slots or 0 for replica in replicas) or None
    if first.weights:
        server = first.spec.server or Server()
        total = server.slots * server.replicas
    elif total and (wanted := settings.limits.concurrency) and wanted > total:
        for replica in replicas:
            replica.slots = math.ceil((replica.slots or 0) * wanted / total)
    gate = Gate(settings.limits, total, settings.patience_s if settings.retries else 0, upfront=first.endpoint.upfront)
    gate.replicas.all = replicas
    return gate
