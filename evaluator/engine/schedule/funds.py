"""Decides whether a call can be paid for, and keeps the paid models level with each other."""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from evaluator.engine.plan.plan import SuitePlan
from evaluator.engine.plan.worst_case import JUDGE_INSTRUCTION_BYTES
from evaluator.engine.schedule.commitments import Matches, OpenEnded
from evaluator.engine.schedule.limits.budget import Budget, Reservation
from evaluator.engine.schedule.policy import NextSample
from evaluator.engine.schedule.queues import ModelQueue
from evaluator.engine.schedule.samples import Sample
from evaluator.providers.prices.listed import ListPrice
from evaluator.providers.prices.tariffs import storable
from evaluator.records.call import CallSize, Usage
from evaluator.records.tables import ZERO
from evaluator.store.manifest import Contest

_MARGIN_AFTER_AN_OVERRUN = Decimal("1.25")
_FREE = Reservation()
_REPLIES_TO_GO_BY = 4
_MARGIN = 1.25
_AMPLE_GROWTH_BYTES = 256_000
"""Of a prompt, over a conversation of which nothing is known yet."""

log = logging.getLogger("evaluator")


@dataclass(slots=True)
class PromptDensity:
    """For one model on one suite."""

    _replies: int = 0
    _most_tokens_a_byte: float = 0
    _fewest_bytes: float = math.inf
    _most_bytes: int = 0

    def observe(self, size: CallSize, input_tokens: int) -> None:
        if input_tokens and size.prompt_bytes:
            self._replies += 1
            if (density := input_tokens / size.prompt_bytes) > self._most_tokens_a_byte:
                self._most_tokens_a_byte = density
            if not self._fewest_bytes <= size.prompt_bytes <= self._most_bytes:
                self._fewest_bytes = min(self._fewest_bytes, size.prompt_bytes)
                self._most_bytes = max(self._most_bytes, size.prompt_bytes)

    def narrowed(self, size: CallSize) -> CallSize:
        """The size that a prompt of a token a byte would have, if it were somewhat denser than any so far."""
        if self._replies < _REPLIES_TO_GO_BY:
            return size
        # The chat template makes a shorter prompt denser.
        tokens = math.ceil(_MARGIN * self._most_tokens_a_byte * max(size.prompt_bytes, self._fewest_bytes))
        # What a prompt has beyond the longest so far, such as a tool's result, may be text of quite another kind.
        tokens += max(size.prompt_bytes - self._most_bytes, 0)
        return CallSize(tokens, size.cap, 0) if tokens < size.prompt_bytes + size.added_tokens else size


class OutOfBudgetError(Exception):
    """The call cannot be paid for, and nothing in flight will change that."""


class MatchesFirstError(Exception):
    """What is left is kept for matches. More samples may be affordable once those are judged."""


class Funds:
    """A step is opened for all the paid models at once, by earmarking each one's worst case.

    A fast model may run ahead while money is plentiful, but it cannot spend what the others need to catch up. So when
    the budget ends, they have all answered the same cases. Begun samples come first: a step is opened only if the money
    would also finish those, and judge their matches.
    """

    def __init__(self, queues: list[ModelQueue], budget: Budget) -> None:
        self._budget = budget
        self._judge = next((queue for queue in queues if queue.model.role == "judge"), None)
        self._paid = {queue for queue in queues if queue.worst[0].rates}
        self._queues = {queue.model: queue for queue in queues}
        if budget.cap is not None:  # a free model's samples are paid for if their roles are
            self._paid |= {queue for queue in queues if any(self._queues[x] in self._paid for x in queue.roles)}
        # Managed models take turns at the hardware, so they cannot be kept level.
        level = [
            queue for queue in queues if queue in self._paid and not queue.model.weights and budget.cap is not None
        ]
        self._earmarks = {queue: ZERO for queue in level if queue.model.role == "generation"}
        self._overruns: dict[ModelQueue, Decimal] = {}
        self._densities: dict[tuple[ModelQueue, int], PromptDensity] = defaultdict(PromptDensity)
        self._served: dict[ModelQueue, set[str | None]] = defaultdict(set)
        self._unidentified = {queue: False for queue in queues if self.is_capped(queue) and _may_be_any_model(queue)}
        """Each makes one call at a time until a reply shows its price. True while that call is out."""
        self._opened = 0
        self._open_ended: dict[tuple[ModelQueue, int], OpenEnded] = {}
        self.matches: Matches | None = None

    def is_capped(self, queue: ModelQueue) -> bool:
        return self._budget.cap is not None and queue in self._paid

    def reserve_opening(
        self, queue: ModelQueue, choice: NextSample, size: CallSize
    ) -> tuple[Reservation, dict[ModelQueue, Decimal]] | None:
        """For the queue's next new sample: its opening call's reservation, and its earmarks. None means not yet."""
        if queue not in self._paid:
            self._promise(queue, choice.step)
            return _FREE, {}
        step = choice.step
        wanted = self._reservation(queue, queue.backlog.order.locate(step).suite, size, queue.model.batch)
        alike = min(queue.limiter.may_start_at_once, queue.backlog.left)
        if self._budget.cap is None:
            return (wanted, {}) if self._budget.reserve(wanted, alike) else None
        if queue not in self._earmarks or choice.is_a_trial:
            is_let_in = queue in self._earmarks and step < self._opened
            if not (is_let_in or self._admits([queue], step, wanted.amount)) or not self._reserve(
                queue, wanted, ZERO, alike
            ):
                return None
            self.skip(queue, step)
            return wanted, {}
        if not self._open_up_to(step):
            return None
        later = self._for_later_calls(queue, step)
        kept = sum(later.values(), ZERO)
        earmarked = min(self._earmarks[queue], wanted.amount + kept)
        if not self._reserve(queue, wanted, earmarked - kept, alike):
            return None
        self._earmarks[queue] -= earmarked
        return wanted, later

    def reserve(
        self, queue: ModelQueue, size: CallSize, sample: Sample | None, *, in_a_batch: bool = False
    ) -> Reservation | None:
        """For any other call. None means not yet."""
        if queue not in self._paid:
            return _FREE
        wanted = self._reservation(queue, sample.place.suite if sample else 0, size, in_a_batch)
        earmarked = min(sample.earmarks.get(queue, ZERO), wanted.amount) if sample else ZERO
        if not self._reserve(queue, wanted, earmarked):
            return None
        if sample and earmarked:
            sample.earmarks[queue] -= earmarked
        if sample:
            self.note_need(sample, ZERO, wanted.amount)
        return wanted

    def served_by(self, queue: ModelQueue, model: str | None) -> None:
        """The model that answers may be dearer than the one that was named."""
        if self.is_capped(queue) and model not in self._served[queue]:
            self._served[queue].add(model)
            self._unidentified.pop(queue, None)
            tariff = queue.model.tariff.served_by(model)
            if tariff is not queue.model.tariff and sum(each.cover(tariff) for each in queue.worst):
                self._overruns.pop(queue, None)

    def observe(self, queue: ModelQueue, sample: Sample | None, size: CallSize, usage: Usage) -> None:
        if sample and queue in self._paid:
            self._densities[queue, sample.place.suite].observe(size, usage.input_tokens)

    def settle(
        self, queue: ModelQueue, sample: Sample | None, reservation: Reservation, cost: Decimal, *, answered: bool
    ) -> None:
        """What a call without a reply leaves of its reservation is kept for the next attempt."""
        if queue in self._unidentified:
            self._unidentified[queue] = False
        if not (reserved := reservation.amount):
            return
        self._budget.settle(reservation, cost)
        if sample and self._budget.cap is not None:
            self.note_need(sample, ZERO, reserved)
            self.note_need(sample, cost)
        if cost > reserved and self._budget.cap is not None:
            if queue not in self._overruns:
                log.warning("%s was billed more than its price and max_tokens allow", queue.model.name)
            self._overruns[queue] = self._overruns.get(queue, 1) * cost / reserved * _MARGIN_AFTER_AN_OVERRUN
        elif sample and not answered and cost < reserved:
            sample.earmarks[queue] = sample.earmarks.get(queue, ZERO) + reserved - cost
            self._budget.earmarked += reserved - cost

    def release(self, sample: Sample) -> None:
        """It is finished, or has been given up."""
        if self._budget.cap is None and not sample.earmarks:
            return
        self._budget.earmarked -= sum(sample.earmarks.values(), ZERO)
        sample.earmarks.clear()
        if sample.rival and self.matches and sample.spent:
            self.matches.dearest = max(self.matches.dearest or ZERO, sample.spent)
        if sample.is_new and (samples := self._open_ended.get((sample.queue, sample.place.suite))):
            samples.promised, samples.spent = samples.promised - 1, samples.spent - sample.spent
            if sample.answer is not None and sample.spent and sample.is_typical:
                samples.learn(sample.peak)

    def skip(self, queue: ModelQueue, step: int) -> None:
        """This sample starts without the money that was earmarked for it."""
        if queue in self._earmarks and step < self._opened:
            freed = min(self._earmarks[queue], self._for_step(queue, step))
            self._earmarks[queue] -= freed
            self._budget.earmarked -= freed
        else:
            self._promise(queue, step)

    def pass_over(self, queue: ModelQueue, step: int) -> None:
        """This sample will not be started."""
        self.skip(queue, step)
        self._promise(queue, step, -1)

    def in_step_with(self, queue: ModelQueue) -> list[ModelQueue]:
        """The queues that must stop when this one cannot be paid for, itself among them."""
        return list(self._earmarks) if queue in self._earmarks else [queue]

    def retire(self, queue: ModelQueue) -> None:
        if queue in self._earmarks:
            for step in np.flatnonzero(queue.backlog.todo[: self._opened]).tolist():
                self._promise(queue, step, -1)
        self._budget.earmarked -= self._earmarks.pop(queue, ZERO)

    def begin_a_round(self) -> None:
        """Its steps may lie before those that are open, all of which have been started."""
        self._opened = 0

    def hold_back_for(self, contest: Contest, suites: list[SuitePlan], owed: int) -> None:
        """`owed` is the number of matches between stored answers that lack a verdict."""
        if self._budget.cap is None or self._judge not in self._paid or self._judge is None:
            return
        number, suite = next((n, each) for n, each in enumerate(suites) if each.name == contest.suite)
        caps = [queue.worst[number].size.cap or 0 for queue in self._paid if queue is not self._judge]
        shown = suite.cases.outline.longest_prompt + JUDGE_INSTRUCTION_BYTES + 2 * max(caps, default=0)
        worst = 2 * self._worst_cost(self._judge, number, self._judge.worst[number].size.plus(shown))
        rivals = {name: len(contest.rivals_of(name)) for name in contest.variants}
        self.matches = Matches(contest.suite, rivals, worst, owed)

    def _reservation(self, queue: ModelQueue, suite: int, size: CallSize, in_a_batch: bool) -> Reservation:
        if in_a_batch:
            return Reservation(self._worst_cost(queue, suite, size))
        worst, narrowed = queue.worst[suite], self._densities[queue, suite].narrowed(size)
        amounts = worst.cost(size), worst.cost(narrowed)
        if overrun := self._overruns.get(queue):
            return Reservation(*(storable(amount * overrun) for amount in amounts))
        return Reservation(*amounts)

    def _reserve(self, queue: ModelQueue, wanted: Reservation, earmarked: Decimal, alike: int = 1) -> bool:
        budget = self._budget
        if self._unidentified.get(queue):
            return False
        if not budget.affords(wanted.amount - earmarked):
            if not budget.reserved:
                raise OutOfBudgetError
            return False
        if not budget.reserve(wanted, alike):
            return False
        budget.earmarked -= earmarked
        if queue in self._unidentified:
            self._unidentified[queue] = True
        return True

    def _open_up_to(self, step: int) -> bool:
        budget = self._budget
        while self._opened <= step:
            due = min(found for each in self._earmarks if (found := each.backlog.todo.find(1, self._opened)) >= 0)
            shares = {queue: self._for_step(queue, due) for queue in self._earmarks if queue.backlog.todo[due]}
            if not self._admits(list(shares), due, total := sum(shares.values(), ZERO)):
                return False
            for queue, share in shares.items():
                self._earmarks[queue] += share
                self._promise(queue, due)
            budget.earmarked += total
            self._opened = due + 1
        return True

    def _admits(self, queues: list[ModelQueue], step: int, at_once: Decimal) -> bool:
        """Whether these models' samples at this step may begin, which takes `at_once`. False means not yet."""
        budget, matches = self._budget, self.matches
        if budget.cap is None:
            return True
        suite = queues[0].backlog.order.locate(step).suite
        joining = {id(each): each for queue in queues if (each := self._samples_of(queue, suite))}
        later = sum((each.still_needed(id(each) in joining) for each in self._open_ended.values()), ZERO)
        if matches:
            later += matches.still_needed(sum(self._rivals_of(queue, suite) for queue in queues))
        if budget.affords(at_once + later):
            return True
        if budget.reserved or budget.earmarked or any(each.promised for each in self._open_ended.values()):
            return False
        if matches and matches.owed:
            raise MatchesFirstError
        # Nothing else is under way, so only starting it can show what it costs.
        least = sum((each.usual_peak for each in joining.values()), ZERO)
        if budget.affords(max(at_once, least) + (matches.worst if matches else ZERO)):
            return True
        raise OutOfBudgetError

    def _promise(self, queue: ModelQueue, step: int, count: int = 1) -> None:
        if self._budget.cap is None:
            return
        suite = queue.backlog.order.locate(step).suite
        if samples := self._samples_of(queue, suite):
            samples.promised += count
        if self.matches:
            self.matches.owed += count * self._rivals_of(queue, suite)

    def _samples_of(self, queue: ModelQueue, suite: int) -> OpenEnded | None:
        cases = (planned := queue.backlog.order.suites[suite]).cases
        if cases.most_calls == 1 or queue not in self._paid:
            return None
        if (queue, suite) not in self._open_ended:
            longest = cases.outline.longest_prompt + _AMPLE_GROWTH_BYTES
            called = [queue, *(self._queues[role] for role in planned.roles.values())]
            dearest = max(self._worst_cost(each, suite, each.worst[suite].size.plus(longest)) for each in called)
            in_batches = any(each.model.batch for each in called)
            ample, limit = cases.most_calls * dearest, planned.solver.most_usd
            self._open_ended[queue, suite] = OpenEnded(min(ample, limit + dearest) if limit else ample, in_batches)
        return self._open_ended[queue, suite]

    def _rivals_of(self, queue: ModelQueue, suite: int) -> int:
        planned = queue.backlog.order.suites[suite]
        if not self.matches or planned.name != self.matches.suite:
            return 0
        return self.matches.rivals.get(planned.variant(queue.model).name, 0)

    def _for_step(self, queue: ModelQueue, step: int) -> Decimal:
        suite, position, _ = queue.backlog.order.locate(step)
        opening = self._worst_cost(queue, suite, queue.opening_size(suite, position))
        return sum(self._for_later_calls(queue, step).values(), opening)

    def _for_later_calls(self, queue: ModelQueue, step: int) -> dict[ModelQueue, Decimal]:
        """The judge's, which are earmarked from the sample's start."""
        suite, position, _ = queue.backlog.order.locate(step)
        planned = queue.backlog.order.suites[suite]
        if not (self._judge and planned.judge_calls):
            return {}
        judged = planned.cases.prompt_bytes(position) + JUDGE_INSTRUCTION_BYTES + (queue.worst[suite].size.cap or 0)
        judging = self._worst_cost(self._judge, suite, self._judge.worst[suite].size.plus(judged))
        return {self._judge: planned.judge_calls_at(position) * judging}

    def _worst_cost(self, queue: ModelQueue, suite: int, size: CallSize) -> Decimal:
        """At the batch rate for a model that goes in batches."""
        amount = queue.worst[suite].cost(size, in_a_batch=queue.model.batch)
        return storable(amount * self._overruns[queue]) if queue in self._overruns else amount

    def note_need(self, sample: Sample, spent: Decimal, reserving: Decimal = ZERO) -> None:
        sample.spent += spent
        sample.peak = max(sample.peak, sample.spent + reserving)
        if sample.is_new and (samples := self._open_ended.get((sample.queue, sample.place.suite))):
            samples.spent += spent
            samples.highest_peak = max(samples.highest_peak, sample.peak)


def _may_be_any_model(queue: ModelQueue) -> bool:
    vendor = queue.model.endpoint.vendor
    return bool(vendor and vendor.has_deployments and isinstance(queue.model.tariff, ListPrice))
