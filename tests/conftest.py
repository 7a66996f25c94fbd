import signal

import pytest
from hypothesis import HealthCheck, settings
from support import Side

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell's background jobs ignore SIGINT, and so would the tests of Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["sync", "async"])
def side(request):
    return Side(request.param)
