"""Test tools and agents. All but `ScriptedModel` needs the `testing` extra, and is loaded on first use."""

from typing import TYPE_CHECKING

from fcall.deferred import on_demand
from fcall.extras import needs
from fcall.testing.scripted import ScriptedModel

if TYPE_CHECKING:
    from fcall.testing.checking import check
    from fcall.testing.strategies import arguments, invalid_arguments
else:
    _load, __dir__ = on_demand(__name__, {"checking": ["check"], "strategies": ["arguments", "invalid_arguments"]})

    def __getattr__(name):
        with needs("testing"):
            return _load(name)


__all__ = ["ScriptedModel", "arguments", "check", "invalid_arguments"]
