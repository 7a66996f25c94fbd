"""Test tools and agents. All but `ScriptedModel` needs the `testing` extra, and is loaded on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

from fcall.extras import needs
from fcall.testing.scripted import ScriptedModel

if TYPE_CHECKING:
    from fcall.testing.checking import check
    from fcall.testing.strategies import arguments, invalid_arguments
else:

    def __getattr__(name):
        module = {"arguments": "strategies", "invalid_arguments": "strategies", "check": "checking"}.get(name)
        if module is None:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with needs("testing"):
            return getattr(import_module(f"{__name__}.{module}"), name)


__all__ = ["ScriptedModel", "arguments", "check", "invalid_arguments"]
