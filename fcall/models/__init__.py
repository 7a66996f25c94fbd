"""Transport: a maker's SDK plus a format. No SDK is imported before the first request."""

from typing import TYPE_CHECKING

from fcall.deferred import on_demand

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
    from fcall.models.hosts import model_from
    from fcall.models.openai import OpenAIChat, OpenAIResponses
    from fcall.models.prompted import Prompted
    from fcall.models.protocol import Model, Request, ainvoke
else:
    __getattr__, __dir__ = on_demand(
        __name__,
        {
            "anthropic": ["AnthropicMessages"],
            "gemini": ["Gemini"],
            "hosts": ["model_from"],
            "openai": ["OpenAIChat", "OpenAIResponses"],
            "prompted": ["Prompted"],
            "protocol": ["Model", "Request", "ainvoke"],
        },
    )
