import gzip
import logging
import os
import tarfile

import pytest

from dist_rte.data.prepare import check_source
from dist_rte.data.reading import read_triples
from dist_rte.data.sources import QueryReading, find_files
from dist_rte.errors import InputError
from dist_rte.storage import Location
from tests.data.graphs import write_tsv
from tests.storage.servers import answering, ranged


def found(folder, names, source=".", reading=None):
    for name in names.split():
        write_tsv(folder / name, ["abc"])
    return {
        split: " ".join(file.location.url.removeprefix(f"{folder}/") for file in files)
        for split, files in find_files(Location.of(folder / source), reading).items()
    }


@pytest.mark.parametrize(
    "splits",
    [
        {"train": "train.tsv", "valid": "valid.tsv.gz", "test": "test.parquet"},
        {"train": "Train.TXT", "valid": "dev.txt"},
        {"train": "trainfile.tsv", "test": "testfile.tsv"},
        {"train": "train/a.tsv train/b.parquet", "test": "test/a.tsv"},
        {"train": "wordnet-mlj12-train.txt", "valid": "wordnet-mlj12-valid.txt"},
        {"train": "train-00000-of-00002.parquet train-00001-of-00002.parquet", "valid": "validation.parquet"},
        {"train": "train.csv", "valid": "dev.jsonl.gz", "test": "test.ttl"},
        {"train": "split=train/a.parquet", "test": "split=test/day=1/a.parquet split=test/day=2/a.parquet"},
        {"train": "train2id.txt", "valid": "valid2id.txt", "test": "test2id.txt"},
        {"train": "train_triples.txt", "valid": "valid_triples.txt", "test": "test_triples.txt"},
        {"train": "train.tsv", "test": "test_data.tsv"},
        {"train": "kg_train_v2.csv", "valid": "kg_dev_v2.csv"},
        {"train": "trainSet.tsv", "valid": "validationset.tsv", "test": "TestData.tsv"},
        {"train": "pos_train_edges.tsv", "valid": "pos_valid_edges.tsv", "test": "pos_test_edges.tsv"},
        {"train": "train_sample.csv", "valid": "val_sample.csv", "test": "test_sample.csv"},
        {"train": "train.del", "test": "test.del"},
        {"train": "train_data/a.tsv train_data/b.tsv", "test": "test_data/a.tsv"},
        {"train": "train-0-of-2-9f3ab21c77d0e5aa.parquet train-1-of-2-0c1de0ffb3e2a941.parquet"},
    ],
)
def test_splits_are_found_as_the_field_lays_them_out(tmp_path, splits):
    others = " README.txt entity2id.txt test_negatives.txt train.py neg_train.tsv test_nodes.csv test.sh"
    assert found(tmp_path, " ".join(splits.values()) + others) == splits


@pytest.mark.parametrize(
    "others",
    [
        pytest.param("entities.txt relations.txt entity2text.txt entity2textlong.txt", id="KG-BERT"),
        pytest.param("valid_negatives.txt test_negatives.txt", id="CoDEx"),
        pytest.param("train.del train_sample.del test_without_unseen.del entity_ids.del", id="LibKGE"),
        pytest.param("train2id.txt test2id.txt test2id_all.txt 1-n.txt type_constrain.txt", id="OpenKE"),
        pytest.param(
            "train_val_nodes.csv negative_train_sample.csv removed_test_nodes.csv", id="OpenBioLink"
        ),
        pytest.param("all.txt train_run/metrics.jsonl test_results.csv", id="outputs"),
        pytest.param("test_queries.tsv valid_candidates.txt test_hard.txt", id="other uses"),
    ],
)
def test_what_lies_beside_the_splits_is_left_alone(tmp_path, others):
    splits = {"train": "train.txt", "valid": "valid.txt", "test": "test.txt"}
    assert found(tmp_path, f"{' '.join(splits.values())} {others}") == splits


@pytest.mark.parametrize("source", [".", "*"])
@pytest.mark.parametrize(
    ("parts", "others"),
    [
        ("part-0.tsv part-1.tsv", "_SUCCESS .part-0.tsv"),
        ("merged-kg_edges.tsv", "merged-kg_nodes.tsv merged-kg_stats.yaml"),
        ("hetionet-v1.0-edges.sif.gz", "hetionet-v1.0-nodes.tsv README.md"),
        ("edges.csv", "nodes.csv TN_edges.csv README.txt LICENSE id_map.tsv"),
        ("triples.txt", "entities.txt relations.txt entity2id.txt neg_triples.txt"),
        ("contest.tsv latest.tsv", "notes.txt"),
        ("edges.tsv", "non_edges.tsv nonedges.tsv negativeedges.tsv"),
        ("non_coding.tsv strains.tsv", ""),
        ("instance_types.ttl labels.ttl", ""),
    ],
)
def test_only_files_of_true_triples_are_parts(tmp_path, parts, others, source):
    assert found(tmp_path, f"{parts} {others}", source) == {"train": parts}


@pytest.mark.parametrize(
    ("pattern", "splits"),
    [
        ("*.tsv", {"train": "train.tsv", "test": "test.tsv"}),
        ("test*", {"train": "test.tsv"}),
        ("v/*/*.tsv", {"train": "v/train/a.tsv v/train/b.tsv", "valid": "v/dev/a.tsv"}),
        ("{train.tsv,w/test_hard.tsv}", {"train": "train.tsv", "test": "w/test_hard.tsv"}),
        ("w/{nodes,negative_effect}.tsv", {"train": "w/nodes.tsv w/negative_effect.tsv"}),
    ],
)
def test_a_pattern_keeps_splits_apart_and_negatives_out(tmp_path, pattern, splits):
    names = "train.tsv test.tsv test_neg.tsv v/train/a.tsv v/train/b.tsv v/dev/a.tsv v/neg/a.tsv"
    assert found(tmp_path, f"{names} w/test_hard.tsv w/nodes.tsv w/negative_effect.tsv", pattern) == splits


@pytest.mark.parametrize("source", ["test_neg.tsv", "*neg*"])
def test_negatives_may_be_asked_about(tmp_path, source):
    assert found(tmp_path, "test_neg.tsv", source, QueryReading()) == {"train": "test_neg.tsv"}


@pytest.mark.parametrize(
    ("name", "form"),
    [("g.nq", "nquads"), ("g.owl.gz", "rdfxml"), ("g.xml", "rdfxml"), ("g.obo", "obo"), ("g.sif", "tsv")],
)
def test_the_ending_tells_the_form(tmp_path, name, form):
    assert find_files(Location.of(write_tsv(tmp_path / name, ["abc"])))["train"][0].form == form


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
        (
            "train.tsv test_easy.tsv test_hard.tsv",
            ".",
            "test_easy.tsv and test_hard.tsv could each be the test",
        ),
        (
            "train.tsv train_extra.tsv test.tsv",
            "*.tsv",
            "train.tsv and train_extra.tsv could each be the train",
        ),
        ("kgtrain.tsv kgtest.tsv", ".", "kgtrain.tsv and kgtest.tsv may be different splits"),
        ("mytrain.tsv mydev.tsv", "*.tsv", "mytrain.tsv and mydev.tsv may be different splits"),
        ("train.tsv test.tsv test_part2.tsv", ".", "could each be the test"),
        ("train.tsv evalset.tsv", ".", "evalset.tsv could be valid or test"),
        ("train_v1.tsv train_v2.tsv", ".", "could each be the train"),
        ("train.tsv eval.tsv", ".", "eval.tsv could be valid or test"),
        ("train.tsv test_ids.tsv", ".", "whether to read test_ids.tsv as a split"),
        ("train_valid.tsv test.tsv", ".", "whether to read train_valid.tsv as a split"),
        ("train_routes.tsv bus_routes.tsv", ".", "only a part beside bus_routes.tsv"),
        ("train.txt inference.txt inference_test.txt", ".", "an inductive split"),
        ("v1/train.txt v1_ind/train.txt", ".", "only v1/ and v1_ind/"),
        ("train.txt test2id.txt", ".", "some hold names"),
        ("edges.tsv test.tsv", "*.tsv", "cannot tell the split of edges.tsv"),
        ("edges.tsv genes.tsv", ".", "whether to read genes.tsv as triples"),
        ("a.tsv gene_names.tsv", ".", "whether to read gene_names.tsv as triples"),
        ("binds.tsv binds_neg.tsv", "*.tsv", "binds_neg.tsv may hold false triples"),
        ("part-0.tsv part-1.csv", ".", "differ in form"),
        ("r=a/train.tsv r=a/test.tsv", ".", "r=a/test.tsv would be read as part of the train data"),
        ("neg_train.tsv", "neg_train.tsv", "holds false triples"),
        ("neg_train.tsv neg_test.tsv", "*.tsv", "hold no true triples"),
        ("nodes.tsv g.xml", ".", "holds no files of triples, only g.xml and nodes.tsv"),
        ("train.tsv", "{train,test}.tsv", "test.tsv does not exist"),
        ("part-0.tsv _UNFINISHED", ".", "not written to the end"),
        ("part-0.tsv _UNFINISHED", "*.tsv", "not written to the end"),
    ],
)
def test_an_unusable_source_is_refused_with_the_cause(tmp_path, names, source, message):
    with pytest.raises(InputError, match=message):
        found(tmp_path, names, source)


def test_the_log_says_once_what_became_of_each_file(tmp_path, caplog):
    caplog.set_level(logging.INFO, "dist_rte")
    parts = " ".join(f"train/{number:03}.tsv" for number in range(200))
    found(tmp_path, f"{parts} test.tsv test_neg.tsv nodes.tsv")
    check_source(Location.of(tmp_path))
    assert caplog.messages == [
        f"Files of {tmp_path}: train from train/000.tsv, train/001.tsv, train/002.tsv, train/003.tsv, "
        "train/004.tsv and 195 more; test from test.tsv; ignored as negatives test_neg.tsv; ignored nodes.tsv"
    ]


@pytest.mark.parametrize("encoding", [None, "gzip"])
@pytest.mark.parametrize("name", ["graph.tsv", "graph.tar"])
def test_a_signed_address_is_read_whole_with_no_request_for_another_path(tmp_path, name, encoding):
    write_tsv(tmp_path / "graph.tsv", [("a", "r", f"b{number}") for number in range(500)])
    with tarfile.open(tmp_path / "graph.tar", "w") as archive:
        archive.add(tmp_path / "graph.tsv", "graph.tsv")
    content, asked = (tmp_path / name).read_bytes(), set()
    stored, headers = (gzip.compress(content), {"Content-Encoding": encoding}) if encoding else (content, {})

    def answer(request):
        asked.add(request.path)
        return ranged(request, stored, headers)

    with answering(answer) as url:
        assert sum(map(len, read_triples(f"{url}/{name}?Signature=a/b"))) == 500
    assert asked == {f"/{name}?Signature=a/b"}


def test_splits_may_be_named_after_relations_if_nothing_else_holds_triples(tmp_path):
    splits = {"train": "relations_train.tsv", "test": "relations_test.tsv"}
    assert found(tmp_path, "relations_train.tsv relations_test.tsv nodes_train.tsv README.md") == splits


@pytest.mark.parametrize("run", ["test_run", "train"])
def test_a_run_beside_the_data_is_not_a_split(tmp_path, run):
    assert found(tmp_path, f"graph.tsv {run}/run.json {run}/metrics.jsonl") == {"train": "graph.tsv"}


def test_an_empty_path_does_not_stand_for_the_working_folder(command, tmp_path):
    write_tsv(tmp_path / "unrelated.tsv", ["abc"])
    command("prepare", "--data", "", "--out=prepared").assert_refused("path is empty")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("train1.txt test1.txt train2.txt test2.txt", "folds of a cross-validation"),
        ("kg_tr.tsv kg_va.tsv kg_te.tsv", "different splits"),
        ("genes.tsv interactions.tsv", "whether to read genes.tsv"),
    ],
)
def test_files_that_may_not_be_parts_of_one_whole_are_not_pooled(tmp_path, names, cause):
    for name in names.split():
        (tmp_path / name).write_text("a\tr\tb\n")
    with pytest.raises(InputError, match=cause):
        find_files(Location.of(tmp_path))


@pytest.mark.parametrize("other", ["wrong_triples.tsv", "invalid_triples.tsv", "queries.tsv"])
def test_false_triples_and_queries_beside_a_graph_are_not_read(tmp_path, other):
    for name in ("kg.tsv", other):
        (tmp_path / name).write_text("a\tr\tb\n")
    assert [file.location.name for file in find_files(Location.of(tmp_path))["train"]] == ["kg.tsv"]
