import pytest

import dist_rte
from tests.data.graphs import AWKWARD_NAMES, write_parquet
from tests.fixtures.graphs import clustered_splits, train_quickly

RTE = {"model": "rte", "biases": False, "reciprocal": False}
KNOWN = {row for rows in clustered_splits().values() for row in rows}
NAMES = sorted({row[2] for row in KNOWN})
RELATIONS = sorted({row[1] for row in KNOWN})

NO_TSV = ["a\ttab", "two\nlines", "return\r"]
ODD_NAMES = [
    *AWKWARD_NAMES,
    *NO_TSV,
    *(
        "None",
        "true",
        "1e3",
        "-1",
        "--top",
        "=1+1",
        "a,b",
        '["a"]',
        "http://example.org/a.b#c",
        "é",
        "e\u0301",
    ),
    *("[bold]x[/bold]", ":smile:", "\x1b[2J", "nul\0", "no\xa0break", " ", "' padded '", "\u202eright"),
]


@pytest.fixture(scope="session")
def trained(data_folder, tmp_path_factory):
    """Gives a model with these settings, in three shards, which no test may change."""
    models = {}

    def find(**settings):
        if (key := repr(settings)) not in models:
            run, _ = train_quickly(data_folder, tmp_path_factory.mktemp("run"), workers=3, **settings)
            models[key] = dist_rte.load(str(run.location))
        return models[key]

    return find


@pytest.fixture(scope="session")
def model(trained):
    return trained(**RTE, manifold="H4xS2xE2")


@pytest.fixture(scope="session")
def odd_run(tmp_path_factory):
    """Each odd name is an entity and a relation."""
    folder = tmp_path_factory.mktemp("odd")
    write_parquet(folder / "data/train.parquet", [(name, name, "plain") for name in ODD_NAMES])
    write_parquet(folder / "data/valid.parquet", [("plain", name, name) for name in ODD_NAMES])
    train_quickly(folder / "data", folder / "run", **RTE, manifold="hyperbolic", epochs=1)
    return folder / "run"
