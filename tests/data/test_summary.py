import random

import pytest

from dist_rte.settings.data import ReadingSettings
from tests.data.graphs import prepared, random_graph, saved, tsv, write_tsv


def test_the_summary_agrees_with_sets_however_the_work_is_divided(tmp_path):
    train, label = random_graph(40_000, 300, relations=2), random.Random(0).choice
    test = [(*row, label([1, -1])) for row in random_graph(3_000, 330, relations=2, seed=1)]
    saved(
        tmp_path / "train.tsv",
        "Title\nhead\trelation\ttail\tlabel\nshort\na\tb\tc\t0\n" + tsv((*row, 1) for row in train),
    )
    write_tsv(tmp_path / "test.tsv", test)
    saved(tmp_path / "valid.nt", '<urn:a> <urn:b> "c" .')
    distinct, links = set(train), {row[::2] for row in train}
    ends = [{name for row in rows for name in row[:3:2]} for rows in (train, test)]
    for memory_mb in (1, 1024):
        reading = ReadingSettings(skip_bad_rows=True)
        graph = prepared(tmp_path, tmp_path / f"out-{memory_mb}", memory_mb=memory_mb, reading=reading)
        assert dict(graph.manifest.summary) == {
            "repeated_rows": len(train) - len(distinct),
            "self_loops": sum(head == tail for head, _, tail in distinct),
            "held_out_in_train": sum(row[:3] in distinct and row[3] == 1 for row in test),
            "held_out_mirrored": sum(
                row[2::-2] in links and row[0] != row[2] and row[3] == 1 for row in test
            ),
            "relations_not_in_train": 0,
            "name_variants": 0,
            "name_variants_example": None,
            "entities_not_in_train": len(ends[1] - ends[0]),
            "false_rows": 1,
            "literals": 1,
            "skipped_rows": 1,
            "title_lines": 1,
        }


@pytest.mark.parametrize("memory_mb", [1, 1024])
def test_names_that_differ_only_by_case_outer_spaces_or_unicode_form_are_counted(tmp_path, memory_mb):
    spellings = ["Zo\u00eb", "Zoe\u0308", "ZO\u00cb", "E7", "e8 ", "\u00a0e9", "e 10"]
    rows = [*random_graph(40_000, 20_000), *((name, "R1", f"e{at}") for at, name in enumerate(spellings, 4))]
    graph = prepared(write_tsv(tmp_path / "graph.tsv", rows), tmp_path / "out", memory_mb=memory_mb)
    assert graph.manifest.summary.name_variants == 6  # two of Zoë, E7, e8, e9 and R1


@pytest.mark.parametrize(
    ("rows", "example"),
    [
        ([("Ann", "likes", "Bo"), ("Bo", "likes", "ann")], "'Ann' and 'ann'"),
        ([("Ann", "likes", "Bo"), ("Bo", "Likes", "Cy")], "'Likes' and 'likes'"),
        ([("Zo\u00eb", "likes", "Bo"), ("Bo", "likes", "Zoe\u0308")], "'Zoe\\u0308' and 'Zo\\xeb'"),
    ],
)
def test_the_log_gives_an_example_of_such_names(command, tmp_path, rows, example):
    outcome = command("prepare", "--data", write_tsv(tmp_path / "graph.tsv", rows), "--out", "out")
    assert f"name variants 1 (such as {example})" in outcome.err


def test_a_relation_that_only_test_has_is_counted(tmp_path):
    splits = {"train": [("Ann", "likes", "Bo")], "test": [("Ann", "fears", "Bo")]}
    assert prepared(splits, tmp_path).manifest.summary.relations_not_in_train == 1


def test_other_reading_settings_prepare_the_same_files_again(tmp_path):
    source = write_tsv(tmp_path / "graph.tsv", ["abc"])
    assert prepared(source, tmp_path / "out").relation_names == ["b"]
    assert prepared(source, tmp_path / "out", reading=ReadingSettings(columns="1,3,2")).relation_names == [
        "c"
    ]


def test_rows_skipped_in_memory_are_counted_and_warned_of(tmp_path, caplog):
    graph = prepared([(*"abc",), (*"abd",), ("a",)], tmp_path, reading=ReadingSettings(skip_bad_rows=True))
    assert graph.manifest.summary.skipped_rows == 1
    assert "Skipped 1 bad rows" in caplog.text


@pytest.mark.parametrize(("count", "value"), [("repeated_rows", 2_220), ("entities_not_in_train", 394)])
def test_wn11_has_its_known_flaws(real_graphs, tmp_path, count, value):
    assert dict(prepared(real_graphs / "wn11", tmp_path).manifest.summary)[count] == value
