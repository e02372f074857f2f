import numpy as np

from dist_rte import load
from dist_rte.jobs.training import train
from harness.driver import DriverProcess
from harness.threads import Threads
from tests.fixtures.hierarchies import numbered_dag, write_edges


def test_a_hierarchy_trains_into_minio_on_several_nodes_to_the_bits_of_threads(cluster, s3_url, tmp_path):
    edges, names = (
        write_edges(tmp_path / "edges.tsv", numbered_dag(200).edges),
        ["term 0", "term 7", "term 199"],
    )
    settings = {"task": "hierarchy", "epochs": 5, "workers": 2, "threads": 1}
    expected = train(edges, tmp_path / "threads", settings, None, Threads())[1]["test"]

    out = f"{s3_url}/run"
    with DriverProcess(
        "train", data=edges, out=out, environment=cluster.job_environment, **settings
    ) as driver:
        assert driver.summary()["test"]["map"] == expected["map"]

    assert np.array_equal(load(out).embeddings(names), load(tmp_path / "threads").embeddings(names))
