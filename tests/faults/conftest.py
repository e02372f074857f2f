from tests.checkpoint.conftest import data, out
from tests.cluster.conftest import cluster, shared_cluster

__all__ = ["cluster", "data", "out", "shared_cluster"]
