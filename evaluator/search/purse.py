"""How much of the budget a sweep may use, so that the final measurement can still be paid for."""

from dataclasses import dataclass
from decimal import Decimal

_MARGIN = Decimal("1.5")


@dataclass(frozen=True)
class Purse:
    """Held-out costs are foreseen from what the same prompts cost on the training split."""

    left: Decimal
    original: Decimal
    dearest: Decimal
    """The cost of the dearest prompt so far, which may be the original."""
    held_out_per_train: Decimal

    @property
    def spare(self) -> Decimal:
        return self.left - _MARGIN * self.held_out_per_train * (self.original + self.dearest)

    def for_candidates(self, count: int) -> Decimal:
        """The more they turn out to cost, the more the winner will."""
        kept = _MARGIN * self.held_out_per_train
        return min(self.spare, (self.left - kept * self.original) / (1 + kept / count))

    def affordable(self, wanted: int) -> int:
        """Candidates advance in step, so a sweep that ran dry would leave them all unfinished."""
        return next((n for n in range(wanted, 0, -1) if self.for_candidates(n) >= n * self.dearest), 0)
