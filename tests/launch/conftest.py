import pytest

from tests.launch.harness import local_cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("home"), cpus=2) as started:
        yield started
