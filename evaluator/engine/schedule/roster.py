"""Which worker holds which sample, and which samples wait for a worker after theirs was lost."""

from collections import Counter, deque
from collections.abc import Callable, Iterator

from evaluator.engine.schedule.samples import Sample
from evaluator_cluster.hosts import Node

_LOSSES_TO_ISOLATE = 2
_LOSSES_ALONE_TO_CONDEMN = 2


class Roster:
    def __init__(self) -> None:
        self.workers: deque[str] = deque()
        """Those that take any work."""
        self.nodes: Counter[Node] = Counter()
        """How many of them each node has."""
        self.node_of: dict[str, Node] = {}
        self.held: dict[str, dict[int, Sample]] = {}
        """By worker and key. A sample has no deadline: it is held while its worker lives."""
        self._losses: Counter[int] = Counter()
        self._losses_alone: Counter[int] = Counter()
        self._again: deque[Sample] = deque()
        self._suspects: deque[Sample] = deque()
        """Samples that may be what kills workers. Each is tried alone."""
        self._isolated: str | None = None

    @property
    def has_suspects(self) -> bool:
        return bool(self._suspects)

    def add(self, worker: str, node: Node, *, isolated: bool) -> None:
        self.node_of[worker] = node
        self.held[worker] = {}
        if isolated:
            self._isolated = worker
        else:
            self.workers.append(worker)
            self.nodes[node] += 1

    def remove(self, worker: str) -> list[Sample]:
        """Queue its samples to be done again. Return those that keep killing workers, also when tried alone."""
        node = self.node_of.pop(worker)
        if alone := worker == self._isolated:
            self._isolated = None
        else:
            self.workers.remove(worker)
            self.nodes -= Counter([node])
        condemned: list[Sample] = []
        for key, sample in self.held.pop(worker).items():
            self._losses[key] += 1
            self._losses_alone[key] += alone
            if self._losses_alone[key] >= _LOSSES_ALONE_TO_CONDEMN:
                condemned.append(sample)
            else:
                (self._suspects if self._losses[key] >= _LOSSES_TO_ISOLATE else self._again).append(sample)
        return condemned

    def queue(self, sample: Sample) -> None:
        self._again.append(sample)

    def least_busy(self, suits: Callable[[Node], bool] | None = None) -> str:
        """On a node that suits, if any does."""
        if len(self.workers) == 1:
            return self.workers[0]
        self.workers.rotate()
        suited = [worker for worker in self.workers if suits(self.node_of[worker])] if suits else None
        return min(suited or self.workers, key=lambda worker: len(self.held[worker]))

    def to_deal_again(self) -> Iterator[tuple[Sample, str | None]]:
        """Each with the worker that must get it, if it matters."""
        while self._again:
            yield self._again.popleft(), None
        if self._suspects and self._isolated and not self.held[self._isolated]:
            yield self._suspects.popleft(), self._isolated
