"""Transport: a maker's SDK plus a format. No SDK is imported before the first request."""

from fcall.models.hosts import model_from
from fcall.models.openai import OpenAIChat
from fcall.models.protocol import Model, Request, ainvoke

__all__ = ["Model", "OpenAIChat", "Request", "ainvoke", "model_from"]
