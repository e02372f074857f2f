"""Which runs' figures a report treats as comparable."""

import pytest

from dist_rte.api.reporting import write_report
from tests.fixtures.graphs import clustered_splits, train_quickly, write_splits
from tests.report.test_contents import data_in

SPLITS = clustered_splits()
TRAIN, VALID, TEST = (SPLITS[split] for split in ("train", "valid", "test"))


@pytest.fixture
def beside(run_folder, tmp_path):
    """Reports the usual run beside one with other splits or settings, and gives both runs' data."""

    def report(splits, settings=None, **options):
        data = write_splits(
            tmp_path / "data", {name: rows for name, rows in (SPLITS | splits).items() if rows}
        )
        train_quickly(data, tmp_path / "other", **{"manifold": "H4xS2xE2", "epochs": 10} | (settings or {}))
        return data_in(write_report([run_folder, tmp_path / "other"], tmp_path / "r.html", **options).read())

    return report


def differences(one, other):
    return {part for part in one if one[part] != other[part]}


def without_one_answer(rows):
    lost = next(row for row in rows if row[:2] == TEST[0][:2])
    return [row for row in rows if row != lost]


@pytest.mark.parametrize(
    ("splits", "expected"),
    [
        ({"test": TEST[::-1], "train": TRAIN[::-1]}, set()),
        ({"train": [*TRAIN, ("e20", "unasked", "e21")]}, set()),
        ({"train": [*TRAIN, ("e20", "unasked", "newcomer")]}, {"candidates"}),
        ({"train": without_one_answer(TRAIN)}, {"filter"}),
        ({"test": [*TEST[1:], VALID[0]], "valid": [*VALID[1:], TEST[0]]}, {"triples"}),
        ({"test": [*((*row, 1) for row in TEST), ("e20", "shift 0", "e21", 0)]}, {"triples"}),
        ({"test": []}, {"triples"}),
    ],
    ids=["reordered", "irrelevant triple", "entity", "known answer", "swapped", "false row", "no test"],
)
def test_runs_are_compared_by_the_names_of_what_was_ranked(beside, splits, expected):
    one, other = (run["evaluation"] for run in beside(splits))
    for basis in ("basis", "overall_basis"):
        found = differences(one[basis], other[basis])
        assert found - {"filter"} == expected if "triples" in expected else found == expected


def test_the_same_triples_in_another_order_are_ranked_on_the_same_sample(beside):
    one, other = (run["evaluation"] for run in beside({"test": TEST[::-1]}, triples=20))
    # The training triples and the seed are the same, so the two models are too.
    assert one["basis"] == other["basis"]
    assert dict(one["by_relation"]).keys() == dict(other["by_relation"]).keys()
    for name, figures in one["by_relation"]:
        assert figures == pytest.approx(dict(other["by_relation"])[name])


def test_stored_figures_of_different_samples_give_way_to_those_of_one_sample(beside):
    one, other = (run["evaluation"] for run in beside({}, {"test_triples": 40}, triples=20))
    assert one["overall_basis"] == other["overall_basis"]
    assert (one["overall"]["sampled_triples"], one["overall"]["mrr"]) == (20, other["overall"]["mrr"])


def test_with_nothing_ranked_stored_figures_of_different_samples_are_kept_apart(beside):
    one, other = (run["evaluation"] for run in beside({}, {"test_triples": 40}, triples=0))
    assert differences(one["overall_basis"], other["overall_basis"]) == {"sample"}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"valid_triples": 99}, set()),
        ({"valid_triples": 9}, {"sample"}),
        ({"valid_candidates": 9}, {"candidates"}),
    ],
)
def test_validation_curves_are_compared_by_their_samples(beside, settings, expected):
    one, other = beside({}, settings, triples=0)
    assert differences(one["validation_basis"], other["validation_basis"]) == expected
