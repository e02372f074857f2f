import pyarrow as pa
import pytest

from dist_rte.errors import InputError
from dist_rte.scoring import names
from dist_rte.scoring.names import close_entities, entity_ids
from tests.data.graphs import prepared, write_tsv

NAMES = ["New York", "Felix Okafor", "http://example.org/resource/Zürich", "東京都", "x" * 60_000]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    """With several row groups of names that are much alike."""
    folder = tmp_path_factory.mktemp("graph")
    heads = [*NAMES, *(f"http://example.org/resource/Q{number}" for number in range(40_000))]
    return prepared(
        write_tsv(folder / "all.tsv", [(name, "in", "world") for name in heads]), folder / "ready"
    )


@pytest.mark.parametrize(
    ("asked", "meant"),
    [
        ("NEW YORK", "New York"),
        (" New_York", "New York"),
        ("Feilx Okafor", "Felix Okafor"),
        ("Okafor", "Felix Okafor"),
        ("Zürich", NAMES[2]),
        ("http://example.org/resource/Zurich", NAMES[2]),
        ("https://example.org/resource/Q31415", "http://example.org/resource/Q31415"),
        ("http://example.org/resource/Q31x415", "http://example.org/resource/Q31415"),
        ("東京", "東京都"),
        pytest.param("x" * 50_000, NAMES[4], id="long"),
    ],
)
@pytest.mark.parametrize("is_searched_first", [False, True])
def test_the_name_that_was_meant_comes_first(graph, asked, meant, is_searched_first, monkeypatch):
    if is_searched_first:
        monkeypatch.setattr(names, "_MOST_NAMES_TO_RATE", 1000)
    assert close_entities(graph, asked)[0] == meant


def test_an_error_counts_the_unknown_names_and_suggests_nothing_far_fetched(graph):
    with pytest.raises(InputError, match=r"no entity named '@@@', nor at least 2 more of those given$"):
        entity_ids(graph, pa.array(["world", "@@@", "b", "b", "c"]))
