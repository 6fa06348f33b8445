"""Prices from genai-prices' bundled table.

The library takes longer over a call than the rest of a sample's path. But within one minute and one band of prompt
sizes, a cost is linear in the token counts. So the library is asked for those rates, and calls are priced with them.
"""

import time
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from itertools import compress
from operator import mul
from typing import Any, NamedTuple

from msgspec.structs import astuple

from evaluator.providers.prices.tariffs import BATCH_TIER, Tariff, storable
from evaluator.records.call import Usage

_VARIANTS: dict[str, Any] = {tier: {"service_tier": tier} for tier in ("flex", "priority", "ultrafast")}
_VARIANTS["fast"] = {"service_tier": "priority", "speed": "fast"}  # as OpenAI bills it, and as Anthropic does
_VARIANTS[BATCH_TIER] = {"processing": "batch"}


class _Question(NamedTuple):
    provider_id: str
    """Always given, or the library would match any host's model."""
    model: str
    minute: int
    tier: str | None

    def calculate(self, usage: Usage) -> Any:
        import genai_prices  # slow to import, and most local runs never need it

        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            cache_write_1h_tokens=usage.cache_write_1h_tokens,
            output_reasoning_tokens=usage.reasoning_tokens,
            web_searches=usage.web_searches,
        )
        return genai_prices.calc_price(
            counts,
            self.model,
            provider_id=self.provider_id,
            genai_request_timestamp=datetime.fromtimestamp(60 * self.minute, UTC),
            price_context=_VARIANTS.get(self.tier or ""),
        )


@dataclass
class ListPrice(Tariff):
    provider_id: str
    model: str
    source: str = "genai-prices"

    def served_by(self, model: str | None) -> Tariff:
        """An alias, or an Azure deployment, is billed as the model behind it."""
        return (model and model != self.model and _listed(self.provider_id, model)) or self

    def listed_cost(self, usage: Usage, at: float, tier: str | None = None) -> Decimal | None:
        question = self.provider_id, self.model, int(at // 60), tier
        try:
            floors = _band_floors(*question)
            cost, rates = _rates(floors[bisect_left(floors, usage.input_tokens, 1) - 1], *question)
        except (LookupError, ValueError):
            return None
        counts = astuple(usage)
        return storable(sum(map(mul, compress(rates, counts), filter(None, counts)), cost))

    def changes_with_time(self) -> bool:
        return _changes_with_time(self.provider_id, self.model)

    def matched_model(self) -> str | None:
        question = _Question(self.provider_id, self.model, int(time.time() // 60), None)
        try:
            return str(question.calculate(Usage(1, 1)).model.id)
        except LookupError:
            return None


@lru_cache(256)
def _listed(provider_id: str, model: str) -> ListPrice | None:
    price = ListPrice(provider_id, model)
    return price if price.matched_model() else None


@lru_cache(4096)
def _changes_with_time(provider_id: str, model: str) -> bool:
    try:
        listed = _Question(provider_id, model, int(time.time() // 60), None).calculate(Usage(1, 1)).model
    except (LookupError, ValueError):
        return True
    return isinstance(listed.prices, list) or any(each.constraint for each in listed.price_variants or ())


@lru_cache(4096)
def _band_floors(provider_id: str, model: str, minute: int, tier: str | None) -> list[int]:
    """A band holds the prompts that are longer than its floor."""
    prices = vars(_Question(provider_id, model, minute, tier).calculate(Usage(1, 1)).model_price).values()
    return sorted({0, *(band.start for price in prices for band in getattr(price, "tiers", ()))})


@lru_cache(4096)
def _rates(
    floor: int, provider_id: str, model: str, minute: int, tier: str | None
) -> tuple[Decimal, tuple[Decimal, ...]]:
    """The cost of a call with no tokens, and what one more of each of Usage's counts adds."""
    size, question = floor + 1, _Question(provider_id, model, minute, tier)
    least, longer, output, cached, written, for_an_hour, reasoned, searched = (
        question.calculate(Usage(*counts)).total_price
        for counts in (
            (size,),
            (size + 1,),
            (size, 1),
            (size, 0, 1),
            (size, 0, 0, 1),
            (size, 0, 0, 1, 1),
            (size, 1, 0, 0, 0, 1),
            (size, 0, 0, 0, 0, 0, 1),
        )
    )
    rates = longer - least, output - least, cached - least, written - least, for_an_hour - written, reasoned - output
    return least - size * rates[0], (*rates, searched - least)
