"""The APIs that a job file can name."""

from evaluator.errors import InputError, suggest
from evaluator.providers.anthropic import Anthropic
from evaluator.providers.base import Connection, Provider
from evaluator.providers.llamacpp import LlamaCpp
from evaluator.providers.mock import Mock
from evaluator.providers.openai import OpenAI
from evaluator.providers.openrouter import OpenRouter
from evaluator.providers.python import Python
from evaluator.providers.replay import Replay
from evaluator.providers.vendors import VENDORS

APIS: dict[str, type[Provider]] = {
    "anthropic": Anthropic,
    "llamacpp": LlamaCpp,
    "mock": Mock,
    "openai": OpenAI,
    "openrouter": OpenRouter,
    "python": Python,
    "replay": Replay,
}


def create_provider(connection: Connection) -> Provider:
    """The provider for an endpoint. A vendor that extends the endpoint's API is spoken to in its own dialect."""
    if connection.api not in APIS:
        raise InputError(f"unknown api '{connection.api}'; {suggest(connection.api, APIS)}")
    provider = APIS[connection.api]
    if (vendor := VENDORS.get(connection.vendor or "")) and issubclass(APIS[vendor.api], provider):
        provider = APIS[vendor.api]
    return provider(connection)
