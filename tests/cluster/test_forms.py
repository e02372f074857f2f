import gzip
import json

from dist_rte import load
from dist_rte.storage import Location
from harness.driver import DriverProcess
from tests.checkpoint.runs import TINY
from tests.data.graphs import all_rows, random_graph


def test_several_nodes_read_every_form_of_text_from_minio(cluster, s3_url, out):
    rows = sorted({tuple(f"urn:{n}".replace(" ", "") for n in row) for row in random_graph(700, 60)})
    parts = [rows[start::5] for start in range(5)]
    rdf = ["".join("<{}> <{}> <{}> .\n".format(*row) for row in part) for part in parts[:2]]
    csv = ["".join('"{}";{};{}\r\n'.format(*row) for row in part) for part in parts[2:4]]
    files = {
        "a.nt": rdf[0].encode(),
        "b.ttl.gz": gzip.compress(rdf[1].encode()),
        "c.csv": f"\ufeffA title;;\r\nSubject;Predicate;Object\r\n{csv[0]}".encode(),
        "d.csv.gz": gzip.compress(csv[1].encode()),
        "e.jsonl": "\n".join(map(json.dumps, parts[4])).encode(),
    }
    for name, content in files.items():
        (Location.of(s3_url) / name).write(content)
    data = s3_url + "/{" + ",".join(files) + "}"  # a folder whose files differ in form would be refused
    with DriverProcess("train", data=data, out=out, environment=cluster.job_environment, **TINY) as driver:
        assert driver.summary()["test"]
        assert "workers 2" in driver.log
    assert sorted(all_rows(load(out).graph)) == rows
