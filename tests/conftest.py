import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.fixtures.command", "tests.fixtures.graphs", "tests.fixtures.minio"]


@pytest.fixture(scope="session")
def real_graphs():
    """The folder that holds public benchmark graphs, one folder each."""
    if not os.environ.get("DIST_RTE_DATA"):
        pytest.skip("set DIST_RTE_DATA to a folder of benchmark graphs (see docs/development.md)")
    return Path(os.environ["DIST_RTE_DATA"]).resolve()
