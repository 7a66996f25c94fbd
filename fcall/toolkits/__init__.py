"""Ready-made tools that are safe to hand to a model."""

from fcall.toolkits.calculator import calculate

__all__ = ["calculate"]
