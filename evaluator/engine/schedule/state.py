"""What the parts of the scheduler share."""

from collections import deque
from dataclasses import dataclass, field
from typing import Protocol

from evaluator.engine.schedule.health import Health
from evaluator.engine.schedule.queues import ModelQueue
from evaluator.engine.worker.messages import Ask, Order
from evaluator.records.notices import Stop


class Outlet(Protocol):
    """All that the scheduler does to the world."""

    def post(self, worker: str, order: Order) -> None: ...

    def store(self, record: bytes) -> None: ...


@dataclass(eq=False, slots=True)
class QueueState:
    queue: ModelQueue
    health: Health
    asks: deque[tuple[str, Ask]] = field(default_factory=deque)
    """Calls that wait for a permit, each with its worker. They go before new samples."""
    in_hand: int = 0
    in_batches: int = 0
    unanswered: int = 0
    stop: Stop | None = None
    denied_for_budget: bool = False
    waits_for_matches: bool = False
    held_back_by: str | None = None
    last_permit: int = 0
    has_settled: bool = False
    """Whether a call has ended since it was last held back."""

    @property
    def has_new_work(self) -> bool:
        return self.queue.backlog.head >= 0 and not (self.stop or self.waits_for_matches)

    @property
    def wants_a_permit(self) -> bool:
        return bool(self.asks) or self.has_new_work

    @property
    def to_answer(self) -> int:
        return self.unanswered + (0 if self.stop else self.queue.backlog.left)


States = dict[ModelQueue, QueueState]
