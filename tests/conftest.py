from importlib.util import find_spec

from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.clusters"] if find_spec("tests.clusters") else []

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
