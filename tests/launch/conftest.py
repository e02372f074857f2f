import pytest

from harness.local_cluster import local_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("home"), cpus=2) as started:
        yield started
