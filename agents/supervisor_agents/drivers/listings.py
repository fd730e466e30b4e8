"""A model's list price and context window, from the table that the genai-prices package ships. No network is used."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from supervisor_proto.v1.common_pb2 import EngineSpec, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# Only their makers serve these, so the name gives the price behind any proxy. Any other name may be a local model's.
_CLOSED_MODEL = re.compile(r"(gpt-\d|o\d|codex-|claude-|gemini-)", re.IGNORECASE)
# Open models are often named after the closed one that they imitate, and the table goes by how a name starts.
_MARK_OF_OPEN_MODEL = re.compile(r":latest$|:[\d.]+b\b|gguf|\bi?q\d_|distill|qwen|llama|gemma", re.IGNORECASE)
_LISTED_PROVIDERS = ("openai", "anthropic", "openrouter")


@dataclass(frozen=True)
class Listing:
    provider: "Provider"
    model: "ModelInfo"

    @property
    def context_tokens(self) -> int:
        return self.model.context_window or 0

    def estimate(self, usage: Usage) -> None:
        """Put the list price in the usage of one model call. Some prices rise with the size of the request."""
        import genai_prices

        cached = min(usage.cached_input_tokens, usage.input_tokens)
        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            cache_read_tokens=cached,
            cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cached),
            output_tokens=usage.output_tokens,
        )
        price = self.model.calc_price(counts, self.provider, genai_request_timestamp=datetime.now(UTC))
        usage.cost_microusd = usage.estimated_microusd = min(round(price.total_price * 1_000_000), 2**53)


def listing_of(engine: EngineSpec) -> Listing | None:
    """None if the model is not listed. The table takes a moment to load, and a local model has no need of it."""
    searches: list[tuple[str | None, str | None]] = []
    if engine.provider in _LISTED_PROVIDERS:
        searches.append((engine.provider, None))
    elif engine.base_url.startswith("https://"):
        searches.append((None, engine.base_url))
    if _CLOSED_MODEL.match(engine.model) and not _MARK_OF_OPEN_MODEL.search(engine.model):
        searches.append((None, None))
    for provider_id, url in searches:
        from genai_prices.data_snapshot import get_snapshot

        try:
            return Listing(*get_snapshot().find_provider_model(engine.model, None, provider_id, url))
        except LookupError:
            continue
    return None
