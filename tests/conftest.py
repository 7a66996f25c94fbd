import pytest
from hypothesis import HealthCheck, settings
from support import Side

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=["sync", "async"])
def side(request):
    return Side(request.param)
