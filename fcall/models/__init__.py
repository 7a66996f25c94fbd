"""Transport: a maker's SDK plus a format. No SDK is imported before the first request."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fcall.models.hosts import model_from
from fcall.models.protocol import Model, Request, ainvoke

__all__ = [
    "AnthropicMessages",
    "Gemini",
    "Model",
    "OpenAIChat",
    "OpenAIResponses",
    "Prompted",
    "Request",
    "ainvoke",
    "model_from",
]

if TYPE_CHECKING:
    from fcall.models.anthropic import AnthropicMessages
    from fcall.models.gemini import Gemini
    from fcall.models.openai import OpenAIChat, OpenAIResponses
    from fcall.models.prompted import Prompted
else:
    _MODULES = {
        "AnthropicMessages": "anthropic",
        "Gemini": "gemini",
        "OpenAIChat": "openai",
        "OpenAIResponses": "openai",
        "Prompted": "prompted",
    }

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
