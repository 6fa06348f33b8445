"""Decides whether a call can be paid for, and keeps the paid models level with each other."""

import json
import logging
from decimal import Decimal

from evaluator.engine.backlog import Order
from evaluator.engine.lanes import Issued, Lane, Lease
from evaluator.engine.models import ModelPlan
from evaluator.engine.plan import Plan
from evaluator.limits.budget import Budget
from evaluator.pricing.tariffs import Rates, storable
from evaluator.records.tables import ZERO

_CHAT_TEMPLATE_TOKENS = 256
_LONGEST_JUDGED_PROMPT = 1_000_000
JUDGE_INSTRUCTION_BYTES = 1500
_TOOL_PREAMBLE_TOKENS = 1024

log = logging.getLogger("evaluator")


class WorstCase:
    """The most that one call of a model on a suite can cost. No tokenizer makes more tokens than there are bytes."""

    def __init__(self, model: ModelPlan, suite: int, longest_prompt: int) -> None:
        params = model.params[suite]
        extra = params.get("extra_body", {})
        cap = extra.get("max_completion_tokens") or extra.get("max_tokens") or params.get("max_tokens")
        self.cap: int | None = cap * extra.get("n", 1) if isinstance(cap, int) else None
        schemas = [params[key] for key in ("tools", "response_format", "extra_body") if key in params]
        self.schema_bytes = len(json.dumps(schemas)) if schemas else 0
        self._overhead = _CHAT_TEMPLATE_TOKENS + self.schema_bytes + _TOOL_PREAMBLE_TOKENS * ("tools" in params)
        self.rates: Rates | None = None
        if not model.tariff.free:
            size = longest_prompt + self._overhead
            self.rates = model.tariff.worst_rates(size, self.cap or 1, extra.get("service_tier"))

    def of(self, prompt_bytes: int) -> Decimal:
        return self.rates.of(prompt_bytes + self._overhead, self.cap or 0) if self.rates else ZERO


def worst_cases(plan: Plan) -> list[list[WorstCase]]:
    """For each model and suite. A budget that could not be held is refused here."""
    longest = [suite.spool.outline.longest_prompt for suite in plan.suites]
    table = [[WorstCase(model, suite, size) for suite, size in enumerate(longest)] for model in plan.models]
    if plan.judge:
        table.append([WorstCase(plan.judge, n, _LONGEST_JUDGED_PROMPT) for n in range(len(plan.suites))])
    for model, cases in zip(plan.callees, table, strict=True):
        if plan.job.budget_usd is None or model.tariff.free:
            continue
        if not all(case.rates for case in cases):
            problem = "has no known price; add price: {input: ..., output: ...} in USD a million tokens"
            raise plan.source.error(model.place, f"budget_usd cannot be held, as '{model.name}' {problem}")
        if not all(case.cap for case in cases):
            problem = "has no output cap; set max_tokens in `params`"
            raise plan.source.error(model.place, f"budget_usd cannot be held, as '{model.name}' {problem}")
    return table


class OutOfBudgetError(Exception):
    """The call cannot be paid for, and nothing in flight will change that."""


class Funding:
    """A step is opened for all the paid models at once, by earmarking each one's worst case.

    A fast model may run ahead while money is plentiful, but it cannot spend what the others need to catch up. So when
    the budget ends, they have all answered the same cases.
    """

    def __init__(
        self, plan: Plan, order: Order, lanes: list[Lane], worst: list[list[WorstCase]], budget: Budget
    ) -> None:
        self.budget = budget
        self.worst = worst
        self._plan, self._order = plan, order
        self._paid = {lane for lane in lanes if worst[lane.number][0].rates}
        # Managed models take turns at the hardware, so they cannot be kept level.
        level = [lane for lane in lanes if lane in self._paid and not lane.model.weights and budget.cap is not None]
        self._earmarks = {lane: ZERO for lane in level if lane.model is not plan.judge}
        self._overruns: dict[Lane, Decimal] = {}
        self._opened = 0

    def reserve_first(self, lane: Lane) -> Decimal | None:
        """Reserve for the lane's next new sample. None means not yet."""
        if lane not in self._paid:
            return ZERO
        step = lane.backlog.head
        if lane in self._earmarks and not self._open_up_to(step):
            return None
        share, kept = self._for_step(lane, step), self.for_judge(lane, step)
        amount, earmarked = share - kept, min(self._earmarks.get(lane, ZERO), share)
        if not self._reserve(amount, earmarked - kept):
            return None
        if earmarked:
            self._earmarks[lane] -= earmarked
        return amount

    def reserve_again(self, lease: Lease) -> Decimal | None:
        if lease.lane not in self._paid:
            return ZERO
        amount = self._for_call(lease.lane, lease.suite, lease.prompt_bytes)
        sample = lease.owner or lease
        earmarked = min(sample.for_judge, amount) if lease.owner else lease.earmark
        if not self._reserve(amount, earmarked):
            return None
        if lease.owner:
            sample.for_judge -= earmarked
        lease.earmark = ZERO
        return amount

    def for_judge(self, lane: Lane, step: int) -> Decimal:
        """Kept back from a paid sample's start, so that the budget is not all spent on answers that go unjudged."""
        if not (self._plan.judge and lane in self._earmarks):
            return ZERO
        suite, position, _ = self._order.locate(step)
        planned = self._plan.suites[suite]
        size = (
            planned.spool.prompt_bytes(position) + JUDGE_INSTRUCTION_BYTES + (self.worst[lane.number][suite].cap or 0)
        )
        return planned.judge_calls * self.worst[-1][suite].of(size)

    def settle(self, issued: Issued, cost: Decimal, *, answered: bool) -> None:
        if not issued.reserved:
            return
        self.budget.settle(issued.reserved, cost)
        lease = issued.lease
        if cost > issued.reserved and self.budget.cap is not None:
            if lease.lane not in self._overruns:
                log.warning("%s was billed more than its price and max_tokens allow", lease.lane.model.name)
            self._overruns[lease.lane] = self._overruns.get(lease.lane, 1) * cost / issued.reserved * Decimal("1.25")
        elif not answered and not lease.owner and cost < issued.reserved:
            lease.earmark = issued.reserved - cost
            self.budget.earmarked += lease.earmark

    def release(self, lease: Lease) -> None:
        self.budget.earmarked -= lease.earmark + lease.for_judge
        lease.earmark = lease.for_judge = ZERO

    def skip(self, lane: Lane) -> None:
        """The lane's next sample needs no call."""
        if lane in self._earmarks and lane.backlog.head < self._opened:
            freed = min(self._earmarks[lane], self._for_step(lane, lane.backlog.head))
            self._earmarks[lane] -= freed
            self.budget.earmarked -= freed

    def in_step_with(self, lane: Lane) -> list[Lane]:
        """The lanes that must stop when this one cannot be paid for, itself among them."""
        return list(self._earmarks) if lane in self._earmarks else [lane]

    def retire(self, lane: Lane) -> None:
        self.budget.earmarked -= self._earmarks.pop(lane, ZERO)

    def _reserve(self, amount: Decimal, earmarked: Decimal) -> bool:
        budget = self.budget
        if not budget.affords(amount - earmarked):
            if not budget.reserved:
                raise OutOfBudgetError
            return False
        if not budget.is_stored(amount):
            return False
        budget.earmarked -= earmarked
        budget.reserved += amount
        return True

    def _open_up_to(self, step: int) -> bool:
        budget = self.budget
        while self._opened <= step:
            due = min(found for lane in self._earmarks if (found := lane.backlog.todo.find(1, self._opened)) >= 0)
            shares = {lane: self._for_step(lane, due) for lane in self._earmarks if lane.backlog.todo[due]}
            if not budget.affords(total := sum(shares.values(), ZERO)):
                if not budget.reserved and not budget.earmarked and not any(lane.unanswered for lane in self._earmarks):
                    raise OutOfBudgetError
                return False
            for lane, share in shares.items():
                self._earmarks[lane] += share
            budget.earmarked += total
            self._opened = due + 1
        return True

    def _for_step(self, lane: Lane, step: int) -> Decimal:
        suite, position, _ = self._order.locate(step)
        return self._for_call(lane, suite, self._plan.suites[suite].spool.prompt_bytes(position)) + self.for_judge(
            lane, step
        )

    def _for_call(self, lane: Lane, suite: int, prompt_bytes: int) -> Decimal:
        amount = self.worst[lane.number][suite].of(prompt_bytes)
        return storable(amount * self._overruns[lane]) if lane in self._overruns else amount
