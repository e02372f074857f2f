"""The page, in Chromium."""

import math
import shutil

import pytest

import dist_rte
from tests.data.graphs import write_tsv
from tests.fixtures.graphs import clustered_splits, metrics_of, train_quickly, write_splits

MARKUP = [
    "<script>alert(1)</script>",
    "</script><script>alert(2)</script>",
    "<!--<script>",
    '"><img src=x onerror=alert(3)>',
    "'; alert(4); '",
    "${alert(5)} $data &amp; \\u003c",
    "__proto__",
]


@pytest.fixture(scope="module")
def runs(data_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, manifold in {"disk": "H2", "sphere": "S2", "plane": "E2", "product": "H4xS2xE2"}.items():
        train_quickly(data_folder, folder / name, model="rte", manifold=manifold, dim=None, reciprocal=False)
    return folder


def drawn(page, what, picture=0):
    """The `labels` or the `arcs` of a picture, once the next frame is drawn."""
    for _ in range(2):
        page.evaluate("new Promise(requestAnimationFrame)")
    return page.locator("canvas").nth(picture).evaluate("(canvas, what) => canvas[what]", what)


def labels(page, picture=0):
    """Where each name is written."""
    return {text: (x, y) for text, x, y, _ in drawn(page, "labels", picture)}


def rows(page, table):
    return [row.locator("th, td").all_inner_texts() for row in page.locator(table).first.locator("tr").all()]


def name_at(page, x, y, picture=0):
    canvas = page.locator("canvas").nth(picture)
    canvas.hover(position={"x": x, "y": y})
    return canvas.get_attribute("title")


def middle(page, picture=0):
    box = page.locator("canvas").nth(picture).bounding_box()
    return box["width"] / 2 - 1, box["height"] / 2 - 1


def test_the_page_shows_the_figures_that_evaluation_gives(show, runs):
    page, model = show(runs / "product"), dist_rte.load(runs / "product")
    figures = model.evaluate(details=True)
    assert page.locator(".tiles b").first.inner_text() == f"{figures['mrr']:.3f}"
    assert {row[0]: row[1:3] for row in rows(page, "#metrics tbody")} == {
        name: [str(each["triples"]), f"{each['mrr']:.3f}"] for name, each in figures["by_relation"].items()
    }
    loss = page.locator("svg[aria-label='Training loss'] title").all_text_contents()
    assert [float(tip.rpartition(": ")[2]) for tip in loss] == pytest.approx(
        [epoch["loss"] for epoch in metrics_of(runs / "product")], rel=1e-3
    )
    example = page.locator("#examples tbody tr").first
    head, relation = example.locator("b").text_content(), example.locator("p").text_content().split(" → ")[0]
    answers = model.predict(head=head, relation=relation, top=5, known=True)["tail"].to_pylist()
    assert example.locator(".answer").all_text_contents() == answers
    assert "training" in page.inner_text("#time")


def test_a_heading_sorts_the_relations(show, runs):
    page = show(runs / "disk")
    for is_descending in (True, False):
        page.get_by_role("button", name="MRR").first.click()
        shown = [float(row[2]) for row in rows(page, "#metrics tbody")]
        assert shown == sorted(shown, reverse=is_descending)


def test_markup_in_names_and_paths_is_shown_and_not_run(show, tmp_path):
    triples = [
        (head, relation, tail) for head in MARKUP for relation in MARKUP for tail in MARKUP if head < tail
    ]
    splits = {"train": triples[1::3], "valid": triples[2::3], "test": triples[::3]}
    folder = tmp_path / "<script>alert(6)<" / "script><img src=x onerror='alert(\"7\")'>"
    train_quickly(write_splits(tmp_path / "data", splits), folder, model="rte")
    page = show([folder, shutil.copytree(folder, tmp_path / folder.name)])

    assert {row[0] for row in rows(page, "#metrics tbody")} == set(MARKUP)
    assert set(page.locator("#examples .name").all_text_contents()) == set(MARKUP)
    assert str(folder) in page.inner_text("#summary")
    assert f"{folder.parent.name}/{folder.name}" in page.inner_text("#summary thead")
    page.fill("#search", MARKUP[0])
    assert page.locator("#matches .name").first.inner_text() == MARKUP[0]
    assert MARKUP[0] in labels(page)
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)


@pytest.mark.parametrize("run", ["disk", "sphere", "plane"])
def test_search_finds_an_entity_and_brings_it_to_the_middle(show, runs, run):
    page = show(runs / run)
    page.fill("#search", "new YORK")
    assert page.locator("#matches .name").all_inner_texts() == ["New York"]
    page.press("#search", "Enter")
    assert "New York" in labels(page)
    for _ in range(4):
        page.get_by_label("Zoom in").click()
    labels(page)
    assert name_at(page, *middle(page)) == "New York"
    page.fill("#search", "nobody")
    assert "No name" in page.inner_text("#matches")


def test_the_wheel_zooms_about_the_pointer_a_drag_moves_and_reset_goes_back(show, runs):
    page = show(runs / "plane")
    page.fill("#search", "New York")
    x, y = start = labels(page)["New York"]
    pointer = {"x": round(x) + 20, "y": round(y) + 10}
    page.locator("canvas").click(position=pointer)
    page.evaluate("addEventListener('wheel', () => { window.hasWheeled = true; }, true)")
    page.mouse.wheel(0, -250)
    page.wait_for_function("() => window.hasWheeled")
    # The label stands 9 to the right of its point and 4 below, so the pointer is 29 and 14 from the point.
    assert math.dist(labels(page)["New York"], (x - 29, y - 14)) < 3
    page.mouse.down()
    box = page.locator("canvas").bounding_box()
    page.mouse.move(box["x"] + pointer["x"] + 29, box["y"] + pointer["y"] + 44)
    page.mouse.up()
    assert math.dist(labels(page)["New York"], (x, y + 30)) < 4
    page.get_by_label("Reset the view").click()
    assert labels(page)["New York"] == start


def test_each_factor_is_drawn_in_its_own_geometry_with_the_attraction_points(show, runs):
    page = show(runs / "product")
    shapes = {
        "Factor 1: H4": "Poincaré",
        "Factor 2: S2": "Sphere",
        "Factor 3: E2": "Plane",
        "All factors, flattened": "Plane",
    }
    assert page.locator("#embedding option").all_inner_texts() == list(shapes)
    for factor, shape in shapes.items():
        page.get_by_label("Factor").select_option(factor)
        assert page.inner_text("#embedding figure .note").startswith(shape)
        assert any(name.startswith("shift ") for name in labels(page))


def test_runs_stand_side_by_side_and_one_search_serves_them_all(show, runs):
    names = ["disk", "sphere", "plane"]
    page = show([runs / name for name in names])
    header, mrr, *_ = rows(page, "#summary table")
    assert header[1:] == names
    assert mrr[1:] == [f"{dist_rte.load(runs / name).evaluate()['mrr']:.3f}" for name in names]
    assert page.locator("svg[aria-label='Training loss'] polyline").count() == 3
    assert rows(page, "#settings tbody") == [["manifold", "H2", "S2", "E2"]]
    page.fill("#search", "東京")
    assert all("東京" in labels(page, picture) for picture in range(3))


def test_figures_from_different_triples_share_no_table_and_no_chart(show, runs, tmp_path):
    splits = clustered_splits()
    swapped = splits | {"valid": splits["test"], "test": splits["valid"]}
    train_quickly(write_splits(tmp_path / "data", swapped), tmp_path / "other")
    page = show([runs / "disk", tmp_path / "other", runs / "plane"])
    for section in ("#summary", "#curves", "#metrics"):
        assert "their held-out triples differ" in page.inner_text(f"{section} .apart")
    tables = page.locator("#summary table", has_text="MRR").all()
    assert [table.locator("thead th").all_inner_texts()[1:] for table in tables] == [
        ["disk", "plane"],
        ["other"],
    ]
    charts = page.locator("svg[aria-label='Validation MRR']").all()
    assert [chart.locator("polyline").count() for chart in charts] == [2, 1]
    legends = page.locator("#metrics .group > .legend").all()
    assert [legend.locator("> span").all_inner_texts() for legend in legends] == [
        ["disk", "plane"],
        ["other"],
    ]
    assert not show([runs / "disk", runs / "plane"]).locator(".apart").count()


def test_the_page_states_its_samples(show, runs):
    page = show(runs / "disk", entities=5, triples=7)
    assert "of 90 entities: the best connected" in page.inner_text("#embedding")
    assert "a sample of 7 of the 80 test triples" in page.inner_text("#metrics")
    assert "all 80 test triples" in page.inner_text("#summary")
    page = show(runs / "disk", triples=0)
    assert "No held-out triples were ranked" in page.inner_text("#metrics")
    assert "all 80 test triples" in page.inner_text("#summary")


def test_runs_that_lack_a_checkpoint_epochs_or_held_out_triples_show_what_they_have(show, runs, tmp_path):
    early = shutil.copytree(
        runs / "disk", tmp_path / "early", ignore=shutil.ignore_patterns("check*", "result*")
    )
    bare = shutil.copytree(early, tmp_path / "bare", ignore=shutil.ignore_patterns("metrics*"))
    write_tsv(tmp_path / "tiny.tsv", [("a", "r", "b")])
    train_quickly(tmp_path / "tiny.tsv", tmp_path / "tiny")
    page = show([early, bare, tmp_path / "tiny"])
    assert "3 of 3, unfinished; no checkpoint yet" in page.inner_text("#summary")
    assert page.locator("svg[aria-label='Training loss'] polyline").count() == 2
    assert "No held-out triples" in page.inner_text("#metrics")
    assert "A training triple" in page.inner_text("#examples")
    assert {"a", "b"} <= set(labels(page))
    assert "No epoch has ended" in show(bare).inner_text("#curves")
