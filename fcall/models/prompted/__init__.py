"""Tool calling for a model that has none: the tools go into the prompt, and the calls are read from the text.

On the way out, `guide` asks for calls, `notation` describes the tools and `history` makes plain turns. On the way back,
`reader` parts prose from calls: `markup` finds what has the form of one, and `intent` judges whether it is meant.
"""

from fcall.models.prompted.model import Prompted

__all__ = ["Prompted"]
