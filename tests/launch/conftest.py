import pytest

from harness.hosts import can_make_hosts
from harness.local_cluster import local_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("home"), cpus=2) as started:
        yield started


@pytest.fixture(scope="session")
def namespaces():
    if not can_make_hosts():
        pytest.skip("cannot make network namespaces, bridges and limited links")
