import pytest

from harness.ray_nodes import ray_nodes
from tests.checkpoint.conftest import data, out

__all__ = ["data", "out"]


@pytest.fixture(scope="module")
def shared_cluster(minio):
    with ray_nodes(2) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Two nodes of one CPU, which have MinIO's credentials."""
    shared_cluster.resize(2)
    return shared_cluster
