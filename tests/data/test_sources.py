import os

import pytest

from dist_rte.data.prepare import check_source
from dist_rte.data.sources import find_files
from dist_rte.errors import InputError
from dist_rte.storage import Location
from tests.data.graphs import write_tsv


def found(folder, names, source="."):
    for name in names.split():
        write_tsv(folder / name, ["abc"])
    return {
        split: " ".join(file.location.url.removeprefix(f"{folder}/") for file in files)
        for split, files in find_files(Location.of(folder / source)).items()
    }


@pytest.mark.parametrize(
    "splits",
    [
        {"train": "train.tsv", "valid": "valid.tsv.gz", "test": "test.parquet"},
        {"train": "Train.TXT", "valid": "dev.txt"},
        {"train": "train/a.tsv train/b.parquet", "test": "test/a.tsv"},
        {"train": "wordnet-mlj12-train.txt", "valid": "wordnet-mlj12-valid.txt"},
        {"train": "train-00000-of-00002.parquet train-00001-of-00002.parquet", "valid": "validation.parquet"},
        {"train": "train.csv", "valid": "dev.jsonl.gz", "test": "test.ttl"},
        {"train": "split=train/a.parquet", "test": "split=test/day=1/a.parquet split=test/day=2/a.parquet"},
        {"train": "train2id.txt", "valid": "valid2id.txt", "test": "test2id.txt"},
    ],
)
def test_splits_are_found_as_the_field_lays_them_out(tmp_path, splits):
    others = " README.txt entity2id.txt test_negatives.txt train.py"
    assert found(tmp_path, " ".join(splits.values()) + others) == splits


def test_a_folder_of_parts_is_all_train_without_its_hidden_files(tmp_path, caplog):
    names = "part-1.tsv part-0.tsv _SUCCESS .part-0.tsv part-2.csv"
    assert found(tmp_path, names) == {"train": "part-0.tsv part-1.tsv"}
    assert "part-2.csv" in caplog.text


def test_tsv_and_parquet_win_over_copies_in_other_forms(tmp_path):
    names = "train.tsv train.csv train2id.txt test.parquet test.jsonl"
    assert found(tmp_path, names) == {"train": "train.tsv", "test": "test.parquet"}


def test_a_glob_takes_what_it_matches(tmp_path):
    assert found(tmp_path, "a/1.tsv b/2.tsv b/3.txt", "*/*.tsv") == {"train": "a/1.tsv b/2.tsv"}


def test_brackets_in_a_path_that_exists_are_no_pattern(tmp_path):
    assert found(tmp_path, "v[1]/a.tsv v1/b.tsv", "v[1]") == {"train": "v[1]/a.tsv"}


def test_a_link_is_measured_by_the_file_that_it_points_to(tmp_path):
    target = write_tsv(tmp_path / "target.tsv", ["abc"] * 100)
    (tmp_path / "train.tsv").symlink_to(target)
    (before,) = find_files(Location.of(tmp_path))["train"]
    os.utime(target, (1, 1))
    assert before.size == 600
    assert find_files(Location.of(tmp_path))["train"] != [before]
    target.unlink()
    with pytest.raises(InputError, match="broken link"):
        find_files(Location.of(tmp_path))


@pytest.mark.parametrize(
    ("names", "source", "message"),
    [
        ("", "absent", "absent does not exist"),
        ("a.tsv", "*.parquet", "no file matches"),
        ("notes.md", ".", "holds no files of triples"),
        ("graph.xlsx", "graph.xlsx", "cannot tell the form"),
        ("train.tsv test.xlsx", ".", r"cannot tell the form of .*test\.xlsx"),
        ("valid.tsv test.tsv", ".", "no train file"),
        ("train.tsv train.parquet", ".", "train.parquet and train.tsv could each be the train data"),
        ("train.tsv dev.tsv valid.tsv", ".", "dev.tsv and valid.tsv could each be the valid data"),
        ("part-0.tsv _UNFINISHED", ".", "not written to the end"),
        ("part-0.tsv _UNFINISHED", "*.tsv", "not written to the end"),
    ],
)
def test_an_unusable_source_is_refused_with_the_cause(tmp_path, names, source, message):
    with pytest.raises(InputError, match=message):
        found(tmp_path, names, source)


def test_checking_a_source_leaves_the_warnings_to_reading_it(tmp_path, caplog):
    found(tmp_path, "part.tsv notes.md")
    check_source(Location.of(tmp_path))
    assert caplog.text.count("Not reading 1 other") == 1
