import shutil

import numpy as np
import pytest

import dist_rte
from dist_rte.errors import InputError
from dist_rte.evaluation.foreign import read_foreign
from dist_rte.settings.data import ReadingSettings
from tests.data.graphs import prepared, write_tsv
from tests.evaluation.oracle import figures
from tests.fixtures.graphs import METRICS, clustered_splits, train_quickly, write_splits

SPLITS, LABELLED = clustered_splits(), clustered_splits(labelled=True)
KNOWN = {row for rows in SPLITS.values() for row in rows}
NAMES = sorted({row[2] for row in KNOWN})
UNSEEN = [row for name in NAMES[:30] if (row := ("e20", "shift 1", name)) not in KNOWN]


@pytest.fixture(scope="module")
def model(run_folder):
    return dist_rte.load(run_folder)


def metrics(report):
    return {name: report[name] for name in METRICS}


def expected_of(model, asked, known):
    def rank(triple, column):
        rivals = {(*triple[:column], name, *triple[column + 1 :]) for name in NAMES} - known
        scores = model.score(*zip(triple, *rivals, strict=True), side="tail" if column else "head")
        return 1 + np.sum(scores[1:] > scores[0]) + np.sum(scores[1:] == scores[0]) / 2

    return pytest.approx(
        figures(np.array([rank(row, column) for row in asked for column in (0, 2)])), rel=1e-3
    )


def test_the_runs_own_data_gives_its_own_figures_wherever_it_lies(model, data_folder, tmp_path):
    prepared(data_folder, tmp_path / "prepared")
    for data in (
        shutil.copytree(data_folder, tmp_path / "copy"),
        tmp_path / "prepared",
        data_folder / "test.tsv",
    ):
        assert metrics(model.evaluate(data)) == metrics(model.evaluate())


def test_a_file_that_the_run_split_is_split_the_same_way(data_folder, tmp_path):
    _, summary = train_quickly(data_folder / "train.tsv", tmp_path, split_seed=5)
    assert metrics(dist_rte.load(tmp_path).evaluate(data_folder / "train.tsv")) == metrics(summary["test"])


def test_every_triple_of_another_file_is_ranked(model, tmp_path):
    report = model.evaluate(write_tsv(tmp_path / "new.tsv", UNSEEN))
    assert metrics(report) == expected_of(model, UNSEEN, {*KNOWN, *UNSEEN})


@pytest.mark.parametrize("split", ["valid", "test"])
def test_another_folders_split_is_filtered_by_both_graphs(model, tmp_path, split):
    train = [*SPLITS["train"], *UNSEEN[8:], ("stranger", "unheard of", "e20")]
    other = {"train": train, "valid": UNSEEN[:3], "test": UNSEEN[3:8]}
    report = model.evaluate(write_splits(tmp_path, other), split=split)
    assert metrics(report) == expected_of(model, other[split], {*KNOWN, *UNSEEN})


@pytest.mark.parametrize("as_folder", [False, True])
@pytest.mark.parametrize("row", [("stranger", "shift 1", "e20"), ("e21", "stranger", "e20")])
def test_a_name_that_the_run_lacks_is_refused(model, tmp_path, as_folder, row):
    write_splits(tmp_path, {"train": [*UNSEEN, row], "test": [row]})
    with pytest.raises(InputError, match="named 'stranger'"):
        model.evaluate(tmp_path if as_folder else tmp_path / "test.tsv")


def test_a_labelled_file_is_classified_as_the_same_split_is(labelled_folder, tmp_path):
    _, summary = train_quickly(labelled_folder, tmp_path)
    report = dist_rte.load(tmp_path).evaluate(labelled_folder / "test.tsv")
    assert (report["accuracy"], report["mrr"]) == (summary["test"]["accuracy"], summary["test"]["mrr"])


def test_labels_are_classified_even_if_the_runs_validation_had_none(data_folder, labelled_folder, tmp_path):
    train_quickly(data_folder, tmp_path, model="transe", epochs=12)
    report = dist_rte.load(tmp_path).evaluate(labelled_folder / "test.tsv")
    assert report["accuracy"] > 0.7
    assert report["thresholds_from"] == "drawn negatives"


def test_a_file_of_training_triples_does_not_pass_for_a_test_split(model, data_folder):
    with pytest.raises(InputError, match="trained on all 1,260 triples"):
        model.evaluate(data_folder / "train.tsv")


@pytest.mark.parametrize("form", ["file", "folder", "prepared", "rows", "splits in memory"])
def test_triples_that_the_run_trained_on_are_left_out_and_counted(model, tmp_path, form):
    test = [*SPLITS["train"][:200], *UNSEEN[:5]]
    splits = {"train": SPLITS["train"][200:], "test": test}
    folder = write_splits(tmp_path / "data", splits)
    prepared(folder, tmp_path / "prepared")
    forms = {"file": folder / "test.tsv", "folder": folder, "rows": test, "splits in memory": splits}
    report = model.evaluate(forms.get(form, tmp_path / "prepared"))
    assert report["left_out_trained_on"] == 200
    assert metrics(report) == expected_of(model, UNSEEN[:5], {*KNOWN, *UNSEEN[:5]})


def test_triples_in_memory_are_read_as_the_settings_say(model, tmp_path):
    expected = read_foreign(write_tsv(tmp_path / "new.tsv", UNSEEN), "test", model.graph)
    backwards, reading = [row[::-1] for row in UNSEEN], ReadingSettings(columns="3,2,1")
    assert read_foreign(backwards, "test", model.graph, reading) == expected
