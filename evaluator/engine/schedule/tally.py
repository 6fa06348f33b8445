"""Running totals for the progress display and Prometheus. Reports never use them: they read the tables."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from operator import add

from evaluator.engine.worker.messages import Settled
from evaluator.records.tables import TOKEN_COLUMNS, token_counts
from evaluator.records.variant import Variant
from evaluator.report.model import Result

LATENCY_BUCKETS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800)


@dataclass
class SuiteTally:
    name: str
    planned: int
    done: int = 0
    prompt: str | None = None
    solver: str | None = None
    statuses: Counter[str] = field(default_factory=lambda: Counter(ok=0, truncated=0, refused=0, error=0))
    score_sum: float = 0
    scored: int = 0
    unparsed: int = 0

    @property
    def label(self) -> str:
        return Variant(self.name, self.name, self.prompt, self.solver).name

    @property
    def score(self) -> float | None:
        return self.score_sum / self.scored if self.scored else None


@dataclass
class Tally:
    """One model's."""

    suites: list[SuiteTally]
    calls: Counter[str] = field(default_factory=Counter)
    tokens: tuple[int, ...] = (0,) * len(TOKEN_COLUMNS)
    """In the order of TOKEN_COLUMNS."""
    retries: int = 0
    cost: Decimal = Decimal(0)
    unconfirmed: Decimal = Decimal(0)
    unpriced: int = 0
    latency_counts: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BUCKETS_S) + 1))
    latency_sum: float = 0
    waited_s: dict[str, float] = field(default_factory=dict)
    """How long it had work that a limit held back, for each kind of limit."""

    def count_call(self, call: Settled) -> None:
        self.calls[call.outcome] += 1
        self.retries += call.attempt > 1
        self.latency_counts[bisect_left(LATENCY_BUCKETS_S, call.latency_s)] += 1
        self.latency_sum += call.latency_s
        self.unconfirmed += call.unconfirmed
        if call.cost is None:
            self.unpriced += 1
        else:
            self.cost += call.cost
        if call.usage:
            self.tokens = tuple(map(add, self.tokens, token_counts(call.usage)))

    def count_written_off(self, outcome: str, unconfirmed: Decimal) -> None:
        self.calls[outcome] += 1
        self.unconfirmed += unconfirmed

    def count_answer(self, suite: int, status: str) -> None:
        self.suites[suite].done += 1
        self.suites[suite].statuses[status] += 1

    def count_score(self, suite: int, score: float) -> None:
        self.suites[suite].scored += 1
        self.suites[suite].score_sum += score

    def count_unparsed(self, suite: int) -> None:
        self.suites[suite].unparsed += 1

    def count_wait(self, limit: str, seconds: float) -> None:
        self.waited_s[limit] = self.waited_s.get(limit, 0) + seconds

    def count_stored(self, suite: SuiteTally, stored: Result) -> None:
        """Start from the earlier sittings, so that the last figures are the report's. Failures will be tried again."""
        ok = stored.samples - stored.errors - stored.truncated - stored.refused
        suite.statuses.update(ok=ok, truncated=stored.truncated - stored.too_long, refused=stored.refused)
        headline = next(iter(stored.metrics.values()))
        suite.scored, suite.score_sum = headline.scored, headline.scored * (headline.value or 0)
        suite.unparsed = headline.unparsed
        self.calls.update(stored.outcomes)
        self.tokens = tuple(map(add, self.tokens, token_counts(stored)))
        self.retries += stored.retries
        self.cost += stored.priced_usd
        self.unconfirmed += stored.unconfirmed_usd
        self.unpriced += stored.unpriced_calls
