"""The providers that fcall knows, and which address and key a model uses."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from fcall.errors import DefinitionError, ModelError
from fcall.formats.media import IMAGES
from fcall.formats.openai import MEDIA


@dataclass(frozen=True)
class Provider:
    """A host. The fields from `max_tools` on tell what its chat completions take."""

    name: str
    url: str
    keys: tuple[str, ...] = ()
    """The variables that may hold its key, if it is not just `<NAME>_API_KEY`."""
    urls: tuple[str, ...] = ()
    """Those that may hold another address, besides `<NAME>_BASE_URL`."""
    needs_key: bool = True
    max_tools: int | None = None
    media: Collection[str] = MEDIA
    reasoning: tuple[str, ...] = ()
    """The reasoning fields that it takes in a message which another host wrote."""
    call_id: str = ".+"
    stream_options: bool = True


UNKNOWN = Provider("", "", needs_key=False)
PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider("openai", "https://api.openai.com/v1", max_tools=128, call_id=".{1,40}"),
        Provider("anthropic", "https://api.anthropic.com", keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")),
        Provider(
            "gemini",
            "https://generativelanguage.googleapis.com",
            keys=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
            urls=("GOOGLE_GEMINI_BASE_URL",),
            max_tools=512,
            reasoning=("extra_content",),
        ),
        Provider("deepseek", "https://api.deepseek.com", max_tools=128, media=(), reasoning=("reasoning_content",)),
        Provider("groq", "https://api.groq.com/openai/v1", max_tools=128, media=IMAGES, reasoning=("reasoning",)),
        Provider("mistral", "https://api.mistral.ai/v1", media=IMAGES, call_id="[A-Za-z0-9]{9}", stream_options=False),
        Provider("openrouter", "https://openrouter.ai/api/v1", reasoning=("reasoning", "reasoning_details")),
        Provider("ollama", "http://localhost:11434/v1", needs_key=False, media=IMAGES, reasoning=("reasoning",)),
        Provider("cerebras", "https://api.cerebras.ai/v1", media=IMAGES),
        Provider("xai", "https://api.x.ai/v1", media=IMAGES),
    )
}
_ALSO_AT = {"https://ollama.com": "ollama", "http://127.0.0.1:11434": "ollama"} | {
    f"https://{region}.api.openai.com": "openai" for region in ("us", "eu")
}


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str | None = field(repr=False)
    provider: Provider
    """Whose quirks apply."""
    owner: Provider = UNKNOWN
    """Whose settings in the environment may be sent there."""


def origin_of(url: str) -> str:
    """The scheme, host and port: no path, and no password."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower().removesuffix(':443')}"


def provider_at(url: str) -> Provider | None:
    origin = origin_of(url)
    found = (provider for provider in PROVIDERS.values() if origin_of(provider.url) == origin)
    return next(found, PROVIDERS.get(_ALSO_AT.get(origin, "")))


def checked_url(url: object, source: str) -> str:
    text = str(url).strip()
    if not text.lower().startswith(("http://", "https://")):
        raise DefinitionError(f"{source} must be a URL that begins with http:// or https://.")
    return text


def endpoint_of(provider: Provider, base_url: str | None, api_key: str | None) -> Endpoint:
    """A key from the environment goes to its provider's host, or to where that provider's own variable points."""
    url = base_url or _url_from_environment(provider)
    owner = (provider_at(url) or UNKNOWN) if base_url else provider
    variables = owner.keys or ((f"{owner.name.upper()}_API_KEY",) if owner.name else ())
    key = (api_key or "").strip() or next(filter(None, map(_variable, variables)), None)
    if key is None and owner.needs_key:
        raise ModelError(f"There is no key for {owner.name}. Set {' or '.join(variables)}, or pass api_key=.")
    if key and not (key.isascii() and key.isprintable()):
        source = "api_key" if api_key else variables[0]
        raise ModelError(f"The key in {source} has a line break or a character outside ASCII. Copy it again.")
    return Endpoint(url, key, provider_at(url) or owner, owner)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _url_from_environment(provider: Provider) -> str:
    for name in (*provider.urls, f"{provider.name.upper()}_BASE_URL"):
        if url := _variable(name):
            return checked_url(url, name)
    if provider.name == "ollama" and (host := _variable("OLLAMA_HOST").rstrip("/")):
        if "://" not in host:
            parts = urlsplit(f"http://{host}")
            name, port = "" if parts.hostname else "localhost", "" if parts.port else ":11434"
            host = f"http://{name}{parts.netloc}{port}{parts.path}"
        return host.removesuffix("/v1") + "/v1"
    return provider.url
