"""Modules on disk that no test has imported yet."""

import importlib
import sys
import textwrap
import uuid

import pytest

HEADER = """
import datetime, enum, functools, time
from typing import Literal
from pydantic import BaseModel
from fcall import *
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """`module(source)` writes a module and gives its name. With `name=` it rewrites one, and forgets its import."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(source, name=None):
        name = name or f"lazy_{uuid.uuid4().hex}"
        (tmp_path / f"{name}.py").write_text(HEADER + textwrap.dedent(source), "utf-8")
        sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return name

    return write
