import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

pytest_plugins = ["tests.fixtures.command", "tests.fixtures.graphs", "tests.fixtures.minio"]

# These start clusters, servers, browsers or installers, which takes seconds to minutes.
SLOW_PATHS = [
    Path(__file__).parent / name
    for name in (
        "cluster",
        "docs/test_examples.py",
        "faults",
        "k8s",
        "launch",
        "packaging/test_install.py",
        "report/test_browser.py",
        "storage",
    )
]


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by the marks
def pytest_collection_modifyitems(items):
    for item in items:
        is_in_slow_path = any(map(item.path.is_relative_to, SLOW_PATHS))
        if is_in_slow_path or "minio" in item.fixturenames or item.get_closest_marker("quality"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def real_graphs():
    """The folder that holds public benchmark graphs, one folder each."""
    if not os.environ.get("DIST_RTE_DATA"):
        pytest.skip("set DIST_RTE_DATA to a folder of benchmark graphs (see docs/development.md)")
    return Path(os.environ["DIST_RTE_DATA"]).resolve()
