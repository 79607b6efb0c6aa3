import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """The public data sets, which are not part of the project."""
    if "CENTROIDAL_DATA" not in os.environ:
        pytest.skip("set CENTROIDAL_DATA to the folder of public data sets")
    return Path(os.environ["CENTROIDAL_DATA"])
