"""Ready-made tools that are safe to hand to a model."""

from fcall.toolkits.calculator import calculate
from fcall.toolkits.files import Files
from fcall.toolkits.python import Python

__all__ = ["Files", "Python", "calculate"]
