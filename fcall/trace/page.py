"""The HTML page: a fixed head with the style and the script, and then one element for each record.

Nothing follows the records (HTML needs no closing tags), so a page grows by appending and is whole at every moment.
"""

from __future__ import annotations

import base64
import hashlib
import os
from functools import cache
from pathlib import Path

from fcall.trace.stored import line_of, read

MARK = b'<meta name="generator" content="fcall trace">'


def render(file: str | os.PathLike[str]) -> str:
    """The self-contained page of a saved trace. Raises `TraceError`."""
    return b"".join([head(), *(element(line_of(record)) for record in read(file))]).decode()


def element(line: bytes) -> bytes:
    return b'<script type="application/json">%b</script>\n' % line[:-1].replace(b"<", rb"\u003c")


@cache
def head() -> bytes:
    html, style, script = (Path(__file__).with_suffix(kind).read_text("utf-8") for kind in (".html", ".css", ".js"))
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; base-uri 'none'"
    return html.format(mark=MARK.decode(), policy=policy, style=style, script=script).encode()


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
