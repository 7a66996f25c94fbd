"""Test tools and agents."""

from fcall.testing.scripted import ScriptedModel

__all__ = ["ScriptedModel"]
