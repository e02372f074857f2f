import numpy as np
import torch

from dist_rte.settings import Settings
from tests.fixtures.graphs import on_workers, random_shard

SETTINGS = Settings(manifold="H2xS2", optimizer="sgd")
BORDERS = [0, 5000, 5000, 17_000, 20_000]


def test_each_worker_holds_its_share_of_the_same_starting_table_and_can_look_up_the_rest():
    ids = np.array([19_999, 0, 5000, 4999, 0, 8192])

    def work(group):
        _, shard = random_shard(SETTINGS, 20_000, 3, group, BORDERS)
        return shard.tables["embedding"], shard.look_up(ids)["embedding"]

    whole = random_shard(SETTINGS, 20_000, 3)[1].tables["embedding"]
    shares, found = zip(*on_workers(4, work), strict=True)
    assert [len(share) for share in shares] == np.diff(BORDERS).tolist()
    assert torch.equal(torch.cat(shares), whole)
    assert all(torch.equal(rows, whole[ids]) for rows in found)
    assert len(whole.unique(dim=0)) == 20_000
