"""The hosts that `"provider:model"` strings name."""

from __future__ import annotations

from fcall.models.protocol import Model


def model_from(name: str) -> Model:
    raise NotImplementedError
