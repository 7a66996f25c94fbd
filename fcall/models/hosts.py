"""Make a model from a string."""

from __future__ import annotations

import os
from importlib import import_module
from typing import Any

from fcall.errors import DefinitionError
from fcall.models.protocol import Model

_ALIASES = {"google": "gemini", "openai-chat": "openai"}
_OWN_APIS = {"openai-responses": "OpenAIResponses", "anthropic": "AnthropicMessages", "gemini": "Gemini"}


def model_from(name: str, **settings: Any) -> Model:
    """The model for `"provider:model"`, or for a compatible server's `"http://host/v1#model"`.

    `settings` are those of the model's class. A server that has just one model needs no `#model`.
    """
    from fcall.models.openai import OpenAIChat
    from fcall.models.providers import PROVIDERS

    prefix, _, model = (part.strip() for part in name.partition(":"))
    prefix = prefix.lower().replace("_", "-")
    prefix = _ALIASES.get(prefix, prefix)
    if prefix in ("http", "https"):
        url, _, model = name.strip().partition("#")
        return OpenAIChat(model, **{"base_url": url, "api_key": os.environ.get("FCALL_API_KEY"), **settings})
    if not model or prefix not in PROVIDERS.keys() | _OWN_APIS:
        raise DefinitionError(
            f'A model is named "provider:model" or "http://host/v1#model", and {name[:80]!r} is neither. '
            f"The providers are {', '.join(sorted(PROVIDERS.keys() | _OWN_APIS))}."
        )
    made = getattr(import_module("fcall.models"), _OWN_APIS.get(prefix, "OpenAIChat"))(model, **settings)
    if prefix in PROVIDERS:
        made.provider = prefix
    return made  # type: ignore[no-any-return]
