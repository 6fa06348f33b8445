"""The servers that are known by name. Each is also a built-in endpoint."""

from dataclasses import dataclass

from yarl import URL


@dataclass(frozen=True)
class Vendor:
    name: str
    api: str
    url: str
    """Its usual base URL."""
    key_env: str | None = None
    self_hosted: bool = False
    price_id: str | None = None
    """Its provider id in genai-prices."""


def _hosted(name: str, api: str, url: str, price_id: str | None = None) -> Vendor:
    return Vendor(name, api, url, key_env=f"{name.upper()}_API_KEY", price_id=price_id or name)


VENDORS = {
    vendor.name: vendor
    for vendor in (
        _hosted("openai", "openai", "https://api.openai.com/v1"),
        _hosted("anthropic", "anthropic", "https://api.anthropic.com/v1"),
        _hosted("openrouter", "openrouter", "https://openrouter.ai/api/v1"),
        _hosted("deepseek", "openai", "https://api.deepseek.com/v1"),
        _hosted("gemini", "openai", "https://generativelanguage.googleapis.com/v1beta/openai", price_id="google"),
        Vendor("vllm", "openai", "http://localhost:8000/v1", self_hosted=True),
        Vendor("ollama", "openai", "http://localhost:11434/v1", self_hosted=True),
        Vendor("llamacpp", "llamacpp", "http://127.0.0.1:8080/v1", self_hosted=True),
    )
}

_BY_HOST = {URL(vendor.url).host: vendor for vendor in VENDORS.values() if not vendor.self_hosted}
_OLLAMA = VENDORS["ollama"]


def vendor_at(api: str, url: str) -> Vendor | None:
    """Recognise a hosted vendor by its host, and Ollama by its port. The other local ports are too common to tell."""
    try:
        address = URL(url)
        host, port = address.host, address.port
    except ValueError:
        return None
    if api == _OLLAMA.api and port == URL(_OLLAMA.url).port:
        return _OLLAMA
    return _BY_HOST.get(host)
