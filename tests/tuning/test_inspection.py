from collections import Counter

import numpy as np
import pytest

from dist_rte.tuning.inspection import inspect
from tests.data.graphs import prepared, random_graph, write_tsv
from tests.fixtures.graphs import write_splits

TRAIN = [
    *((f"e{n}", "parent", f"e{n // 3}") for n in range(1, 600)),
    *((f"e{n}", "spouse", f"e{n ^ 1}") for n in range(200)),
    *((f"e{n}", "next", f"e{(n + 1) % 10}") for n in range(10)),
]


@pytest.fixture
def data(tmp_path):
    return write_splits(tmp_path / "data", {"train": TRAIN, "test": [("e1", "un\x1bseen", "stranger")]})


def test_the_report_agrees_with_counting_by_hand(command, data):
    report = command("inspect", "--data", data, "--json").json
    assert [report[name] for name in ("entities", "relations", "triples", "sampled")] == [601, 4, 809, None]
    degrees = [0, *Counter(name for row in TRAIN for name in row[::2]).values()]
    expected = {"mean": np.mean(degrees), "median": np.median(degrees), "most": max(degrees)}
    assert {name: report["degrees"][name] for name in expected} == pytest.approx(expected)
    assert report["degrees"]["isolated_share"] == pytest.approx(1 / 601)
    columns = ("triples", "mapping", "symmetry", "hierarchical")
    assert {name: tuple(map(row.get, columns)) for name, row in report["by_relation"].items()} == {
        "parent": (599, "N-1", 0, True),
        "spouse": (200, "1-1", 1, False),
        "next": (10, "1-1", 0, False),
        "un\x1bseen": (0, None, None, None),
    }
    parent, spouse, ring, _ = (row["curvature"] for row in report["by_relation"].values())
    assert parent < -0.4
    assert (spouse, ring) == (None, pytest.approx(1 / 9))


def test_the_plain_report_has_a_line_for_each_relation_and_leaves_no_files(command, data, tmp_path):
    lines = command("inspect", "--data", data).out.splitlines()
    assert [line.split()[-1] for line in lines[-4:]] == ["parent", "spouse", "next", repr("un\x1bseen")]
    assert list(tmp_path.iterdir()) == [data]


def test_a_prepared_graph_gives_the_same_report(command, data):
    first = command("inspect", "--data", data, "--out", "ready", "--json").json
    assert command("inspect", "--data", "ready", "--json").json == first


def test_a_large_graph_is_sampled_and_says_so(tmp_path):
    rows = random_graph(20_000, 4000)
    rows += [(tail, "r0", head) for head, relation, tail in rows if relation == "r0"]
    graph = prepared(write_tsv(tmp_path / "graph.tsv", rows), tmp_path / "ready")
    whole, part = inspect(graph, 10**6, seed=0), inspect(graph, 4000, seed=0)
    assert part["sampled"]["triples"] <= 4000
    assert part["sampled"]["entities"] < graph.entities / 4
    assert part["triples"] == whole["triples"]
    assert part["degrees"]["median"] == pytest.approx(whole["degrees"]["median"], abs=1)
    for name, row in whole["by_relation"].items():
        assert part["by_relation"][name]["symmetry"] == pytest.approx(row["symmetry"], abs=0.05)


@pytest.mark.parametrize(
    ("arguments", "cause"), [("--data nowhere", "nowhere"), ("--data x --sample-triples 1", "sample_triples")]
)
def test_bad_input_is_refused(command, arguments, cause):
    command("inspect", *arguments.split()).assert_refused(cause)
