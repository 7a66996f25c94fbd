import os
import re

import pytest
from loopback import Loopback
from wires import FORMATS


@pytest.fixture(scope="session")
def _shared_server():
    with Loopback() as server:
        yield server


@pytest.fixture
def server(_shared_server, monkeypatch):
    """A loopback server with an empty script, and no provider's variable in the environment."""
    for name in filter(re.compile(r"_API_KEY$|_BASE_URL$|^(OPENAI|ANTHROPIC|OLLAMA|GOOGLE)_").search, list(os.environ)):
        monkeypatch.delenv(name)
    _shared_server.play()
    return _shared_server


@pytest.fixture(params=FORMATS)
def format(request):
    return request.param
