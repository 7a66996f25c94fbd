import importlib.util
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def programs():
    return Path(__file__).parent / "programs"


@pytest.fixture(scope="session")
def serve_shop(programs):
    shop = str(programs / "shop.py")
    return [sys.executable, "-m", "fcall", "serve", shop, "--context", f"{shop}:context"]


@pytest.fixture(scope="session")
def http_shop(serve_shop):
    @contextmanager
    def start():
        with subprocess.Popen(
            [*serve_shop, "--port", "0"], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                yield next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line))), process
            finally:
                process.terminate()
                process.communicate(timeout=60)

    return start


@pytest.fixture(scope="session")
def url(http_shop):
    with http_shop() as (url, _):
        yield url


@pytest.fixture
def fastmcp_python(monkeypatch):
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
    python = os.environ.get("FCALL_FASTMCP_PYTHON") or (importlib.util.find_spec("fastmcp") and sys.executable)
    return python or pytest.skip("install fastmcp, or set FCALL_FASTMCP_PYTHON to a Python that has it")
