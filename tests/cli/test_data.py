import pytest

COUNTS = ("entities", "relations", "triples")


@pytest.mark.parametrize("kind", ["family", "power-law"])
def test_a_generated_graph_is_prepared_and_trained_with_the_same_counts(command, kind):
    written = command("generate", kind, "--out", "data", "--entities", 200, "--json").json["triples"]
    counts = command("prepare", "--data", "data", "--out", "prepared", "--json").json
    summary = command("train", "--data", "prepared", "--epochs", 1, "--dim", 4, "--json").json
    assert counts == {name: summary[name] for name in COUNTS}
    assert written / 2 < counts["triples"] < written


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("prepare --data nowhere --out out", "nowhere"),
        ("prepare --out out", "--data"),
        ("generate family --out out --triples 5", "power-law"),
        ("generate family --out out --seed -1", "seed"),
        ("generate power-law --out out --seed -1", "seed"),
        ("generate power-law --out out --entities 0", "entities"),
        ("generate power-law --out out --relations 0", "relation"),
        ("generate tree --out out", "tree"),
        ("trian", "trian"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(command, tmp_path, arguments, cause):
    command(*arguments.split()).assert_refused(cause)
    assert not list(tmp_path.iterdir())
