"""Name the install command of an extra that is missing."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fcall.errors import MissingExtraError


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Put this around the imports that the extra provides."""
    try:
        yield
    except ImportError as error:
        if extra == "mcp" and sys.version_info < (3, 11):
            raise MissingExtraError("MCP needs Python 3.11 or later, as its SDK does.") from error
        raise MissingExtraError(
            f'This needs the {extra!r} extra ({error}). In fcall\'s folder, run: pip install ".[{extra}]". '
            f'From git: pip install "fcall-toolkit[{extra}] @ git+URL".'
        ) from error
