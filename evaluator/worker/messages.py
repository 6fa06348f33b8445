"""What the driver and its workers say to each other. Both run the same release, so none of this is a format."""

import pickle
import time
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec

from evaluator.metrics.base import Metric
from evaluator.plugins import Plugin
from evaluator.pricing.tariffs import Tariff
from evaluator.providers.base import Connection
from evaluator.records.call import Allowance, Failure, Reply, Usage
from evaluator.suites.base import Suite


@dataclass
class Route:
    """How to call one model. Its index in Setup is the model's lane."""

    name: str
    wire_model: str
    connection: Connection
    tariff: Tariff
    retries: int
    return_replies: bool
    """For the driver's cache."""
    offline: bool
    """Its cases bring their own answers."""


@dataclass
class Scorer:
    metric: Metric
    config: str
    judge_params: dict[str, Any] | None = None
    """Set if it calls the judge."""


@dataclass
class Assignment:
    """One model on one suite. Its index in Setup is the cell."""

    lane: int
    suite: Suite
    params: dict[str, Any]
    scorers: list[Scorer]


@dataclass
class Setup:
    sitting: int
    routes: list[Route]
    """The judge's, if there is one, comes last."""
    cells: list[Assignment]
    metric_timeout_s: float


@dataclass(repr=False)
class Parcel:
    """A setup as it travels to another process, which must run the plugins before it can unpack the rest."""

    plugins: list[Plugin]
    setup: bytes

    def open(self) -> Setup:
        for plugin in self.plugins:
            plugin.load()
        setup: Setup = pickle.loads(self.setup)
        return setup


class Permit(msgspec.Struct, array_like=True):
    """Leave for one call."""

    id: int
    url: str | None
    """None for a standby, which takes over the slot of one of the worker's own calls as that ends."""
    not_before: float | None
    """On the driver's monotonic clock."""
    reserved: Decimal


class Task(msgspec.Struct, array_like=True, tag=0):
    """One sample. It comes with the permit for its first call, or with an answer that needs no call."""

    key: int
    cell: int
    position: int
    repeat: int
    case: msgspec.Raw
    permit: Permit | None = None
    cached: Reply | None = None
    stored: bool = False
    """The case holds an answer that has its row already, and lacks only scores."""
    scored: list[str] = []
    failed: list[str] = []
    """The metrics that have been tried on it in vain."""


class Grant(msgspec.Struct, array_like=True, tag=1):
    """The answer to an Ask."""

    key: int
    permit: Permit | None
    """None when no more calls will be allowed, or none is needed."""
    cached: Reply | None = None


class Recall(msgspec.Struct, array_like=True, tag=2):
    """Give back a lane's unused permits, up to this id."""

    lane: int
    up_to: int


class Halt(msgspec.Struct, array_like=True, tag=3):
    """Drop what is in flight and deliver what has arrived."""


Order: TypeAlias = Task | Grant | Recall | Halt


class Orders(msgspec.Struct, array_like=True):
    sent_at: float
    orders: list[Order]


class Settled(msgspec.Struct, array_like=True):
    """How a permit's call ended."""

    permit: int
    attempt: int
    outcome: str
    latency_s: float
    usage: Usage | None
    cost: Decimal | None
    unconfirmed: Decimal
    allowance: Allowance | None
    failure: Failure | None
    reply: Reply | None
    successor: int | None
    """The standby that took over the slot."""


class JudgeAsk(msgspec.Struct, array_like=True):
    """A sample wants to call the judge."""

    key: int
    prompt_bytes: int
    digest: bytes
    """Of the request."""
    may_reuse: bool


class Delivery(msgspec.Struct, array_like=True):
    record: bytes = b""
    """Rows for the journal."""
    late: list[tuple[int, float]] = []
    """Permits that were used later than they allowed, and by how many seconds."""
    settled: list[Settled] = []
    returned: list[int] = []
    asks: list[int] = []
    """The keys of samples that need another permit."""
    judge_asks: list[JudgeAsk] = []
    answered: list[tuple[int, str]] = []
    """The key and status of each sample whose row is in the record."""
    finished: list[tuple[int, float | None]] = []
    """The key and headline score of each sample that the worker is done with."""
    halted: bool = False


encode = msgspec.msgpack.Encoder().encode
decode_orders = msgspec.msgpack.Decoder(Orders).decode
decode_delivery = msgspec.msgpack.Decoder(Delivery).decode


def encode_orders(orders: list[Order]) -> bytes:
    return encode(Orders(time.monotonic(), orders))


def for_repeat(params: dict[str, Any], repeat: int) -> dict[str, Any]:
    """With one seed, every repeat would be the same reply. llama.cpp takes -1 as a wish for a random one."""
    return params | {"seed": params["seed"] + repeat} if repeat and params.get("seed", -1) >= 0 else params
