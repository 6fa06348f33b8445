"""What the driver and its workers say to each other. Both run the same release, so none of this is a format."""

import pickle
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec

from evaluator.metrics.base import Metric, ProgramMetric, SuiteMetric
from evaluator.metrics.preference import Preference
from evaluator.plugins import Plugin
from evaluator.providers.base import Connection
from evaluator.providers.prices.tariffs import Tariff
from evaluator.records.call import Allowance, CallSize, Failure, Reply, Request, Role, Usage
from evaluator.records.matches import Rival
from evaluator.records.outcome import Outcome
from evaluator.records.variant import Variant
from evaluator.solvers.base import Solver
from evaluator.store.reply_cache import CacheKeys
from evaluator.suites.base import Suite

OPENING = "opening"
"""Among a sample's stored replies, the name of that to the case's own prompt."""


@dataclass
class Route:
    """How to call one model. Its index in Setup is the model's queue."""

    name: str
    wire_model: str
    role: Role
    connection: Connection
    tariff: Tariff
    retries: int
    retries_are_fixed: bool
    """The job sets them."""
    cache_keys: CacheKeys | None
    offline: bool
    """Its cases bring their own answers."""
    batched: bool = False
    """The driver may answer its calls from a batch."""
    retry_delay_s: float | None = None
    """In place of a wait that grows."""


@dataclass
class Scorer:
    metric: Metric
    config: str
    judge_params: dict[str, Any] | None = None
    """Set if it calls the judge."""

    @property
    def is_plain(self) -> bool:
        """It needs no judge, sandbox or other answer, and so can run anywhere."""
        return self.metric.kind != "judge" and not isinstance(self.metric, ProgramMetric | SuiteMetric)

    def facing(self, rival: Rival) -> "Scorer":
        assert isinstance(self.metric, Preference)
        return Scorer(self.metric.facing(rival), self.config, self.judge_params)


@dataclass
class Assignment:
    """One model on one suite. Its index in Setup is the cell."""

    queue: int
    suite: Suite
    solver: Solver
    params: dict[str, Any]
    scorers: list[Scorer]
    judge_queue: int | None
    variant: Variant
    roles: dict[str, tuple[int, dict[str, Any]]] = field(default_factory=dict)
    """The queue and the parameters of each that the solver may call."""

    def __post_init__(self) -> None:
        self.suite_name, self.generates = self.suite.label, self.suite.generates
        self.sample_scorers = [each for each in self.scorers if not isinstance(each.metric, SuiteMetric)]


@dataclass
class Setup:
    sitting: int
    routes: list[Route]
    cells: list[Assignment]
    metric_timeout_s: float
    workers_per_node: int = 1
    matches: Scorer | None = None
    """The judge of the head-to-head."""
    run: str = ""
    """The same in each sitting of a run, and in no other run."""
    media: Callable[[str], bytes] | str = ""
    """Reads an attachment for a worker in the driver. Otherwise it names the folder that a node's workers share."""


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
    """Permission to make one call."""

    id: int
    url: str | None
    """None for a standby, which takes over the slot of one of the worker's own calls as that ends."""
    not_before: float | None
    """On the driver's monotonic clock."""
    reserved: Decimal
    last_chance: bool = False
    """Cases from all over the job have been rejected alike. If this one is too, the fault is the model's."""


class StoredReply(msgspec.Struct, array_like=True):
    """One that is paid for already."""

    reply: Reply
    cost: Decimal | None
    url: str | None
    fresh: bool = False
    """It was bought in this sitting, so asking afresh would only bring another like it."""
    cached: bool = False
    """It is from the reply cache, and cost this run nothing."""


class Reused(msgspec.Struct, array_like=True):
    """An answer that the run has stored for the same model under a lower cap."""

    source: str
    outcome: Outcome
    price: Decimal | None


class Task(msgspec.Struct, array_like=True, tag=0):
    """One sample. Its opening call, the case's own prompt, may come with a permit."""

    key: int
    cell: int
    position: int
    repeat: int
    case: msgspec.Raw
    permit: Permit | None = None
    replies: dict[str, StoredReply] = {}
    """By request."""
    scored: list[str] | None = None
    """Set if the case holds an answer that has its row already: the metrics whose scores have theirs too."""
    rival: Rival | None = None
    """Set if that answer is to be judged against another, and nothing more."""
    reused: Reused | None = None
    is_asked_again: bool = False
    """Its stored answer had scores, which must not pass for those of the new one."""
    is_the_last_try: bool = False


class Grant(msgspec.Struct, array_like=True, tag=1):
    """The answer to an Ask."""

    ask: int
    permit: Permit | None
    """None when no more calls will be allowed, or none is needed."""
    cached: StoredReply | None = None
    excused_up_to: int = 0
    """An attempt under this permit or an earlier one met an outage, which is not the sample's fault."""
    moving: bool = False
    """The sample is to be given up here, since another node takes it over or it waits for a batch."""
    failure: Failure | None = None
    """What the request came to in a batch, or what its refusal has turned out to be."""


class Recall(msgspec.Struct, array_like=True, tag=2):
    """Give back a queue's unused permits, up to this id."""

    queue: int
    up_to: int


class Halt(msgspec.Struct, array_like=True, tag=3):
    """Drop what is in flight and deliver what has arrived."""


class Content(msgspec.Struct, array_like=True, tag=5):
    """An attachment that a worker has asked for."""

    name: str
    data: bytes
    problem: str = ""


class Prepare(msgspec.Struct, array_like=True, tag=4):
    """A case that will likely come to this node."""

    cell: int
    case: msgspec.Raw


Order: TypeAlias = Task | Prepare | Grant | Recall | Halt | Content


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
    allowance: Allowance | None = None
    failure: Failure | None = None
    for_the_cache: tuple[bytes, Reply] | None = None
    successor: int | None = None
    """The standby that took over the slot."""
    may_be_a_ban: bool = False
    served_model: str | None = None


class Wanted(msgspec.Struct, array_like=True):
    """What the driver needs to put a call in a batch."""

    name: str
    """Among the sample's stored replies."""
    request: Request
    cache_key: bytes | None
    progress: str
    """How far its solver or metric had come."""


class Ask(msgspec.Struct, array_like=True):
    """A request for a permit."""

    id: int
    sample: int | None
    """The key of the sample that needs it, if there is a run."""
    queue: int
    size: CallSize
    cache_key: bytes | None
    """Set if a reply from the cache would do."""
    urgent: bool = False
    """It goes before the others, which wait to learn from it."""
    wanted: Wanted | None = None
    refused_under: int | None = None
    """Set if it wants no permit, but to know whether the refusal under this one stands."""


class Delivery(msgspec.Struct, array_like=True):
    record: bytes = b""
    """Rows for the journal."""
    late: list[tuple[int, float]] = []
    """Permits that were used later than they allowed, and by how many seconds."""
    settled: list[Settled] = []
    returned: list[int] = []
    asks: list[Ask] = []
    replies: list[tuple[int, str, StoredReply]] = []
    """The sample, request and reply of each row of `replies` in the record."""
    answered: list[tuple[int, str]] = []
    """The key and status of each sample whose row is in the record."""
    scored: list[tuple[int, str]] = []
    """The sample and metric of each score in the record that must not be made again if the sample is dealt again."""
    unparsed: list[int] = []
    """The samples in whose reply the headline metric found no answer."""
    finished: list[tuple[int, float | None]] = []
    """The key and headline score of each sample that the worker is done with."""
    halted: bool = False
    to_try_again: list[tuple[int, bool]] = []
    """Those of the finished that are to be dealt again, each with whether this try counts as failed."""
    fetches: list[str] = []
    """The names of attachments that its node lacks."""


# Within one process a message goes as it is, since neither side changes what it has sent. Stored replies and requests
# are the exception: the driver keeps them while the worker goes on with them, so they travel as copies.

_encode = msgspec.msgpack.Encoder().encode
_decode_orders = msgspec.msgpack.Decoder(Orders).decode
_decode_delivery = msgspec.msgpack.Decoder(Delivery).decode


def pack_orders(orders: list[Order], *, in_process: bool) -> Orders | bytes:
    message = Orders(time.monotonic(), orders.copy())
    if in_process and all(type(order) is Task and not order.replies for order in orders):
        return message
    return _encode(message)


def pack_delivery(news: Delivery, *, in_process: bool) -> Delivery | bytes:
    return news if in_process and not (news.replies or news.asks) else _encode(news)


def unpack_orders(message: Orders | bytes) -> Orders:
    return _decode_orders(message) if isinstance(message, bytes) else message


def unpack_delivery(message: Delivery | bytes) -> Delivery:
    return _decode_delivery(message) if isinstance(message, bytes) else message
