import torch

from dist_rte import load
from harness.driver import DriverProcess
from tests.checkpoint.runs import TINY, trained, write_graph


def test_a_run_in_minio_grows_on_several_nodes_and_its_rows_stay_frozen(cluster, s3_url, data, out):
    old, names = f"{s3_url}/old", [f"e{n}" for n in range(96)]
    trained(data, old)
    grown = write_graph(data.parent, seed=1, entities=120)
    flags = {"init_from": old, "environment": cluster.job_environment, **TINY}
    with DriverProcess("train", "--freeze-old", data=grown, out=out, **flags) as driver:
        assert driver.summary()["entities"] == 120
        assert "workers 2" in driver.log
    assert torch.equal(
        torch.as_tensor(load(out).embeddings(names)), torch.as_tensor(load(old).embeddings(names))
    )
