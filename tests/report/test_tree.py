"""The report of a hierarchy: its data, and its page in Chromium."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
from scipy.stats import spearmanr

import dist_rte
from dist_rte.api.reporting import write_report
from dist_rte.jobs import training
from dist_rte.training.events import Saved
from tests.data.graphs import write_tsv
from tests.data.hierarchies import edges_in, random_dag
from tests.report.test_browser import MARKUP, drawn, labels, rows
from tests.report.test_contents import data_in

FOREST = random_dag(300, roots=2)
DIRECT = nx.transitive_reduction(FOREST)
RUNS = {
    "disk": {"dim": 2},
    "deep": {"dim": 5},
    "flat": {"dim": 5, "manifold": "euclidean"},
    "held": {"dim": 5, "holdout": 0.05},
}


def train(data, out, watch=None, **settings):
    training.train(data, out, {"task": "hierarchy", "epochs": 5, "threads": 1} | settings, watch)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hierarchies")
    write_tsv(folder / "edges.tsv", list(FOREST.edges))
    for name, settings in RUNS.items():
        train(folder / "edges.tsv", folder / name, **settings)
    return folder


@pytest.fixture
def contents(tmp_path):
    return lambda runs, **options: data_in(write_report(runs, tmp_path / "report.html", **options).read())


def edges_of(tree):
    names = tree["names"]
    return {(names[child], names[parent]) for child, own in enumerate(tree["parents"]) for parent in own}


def listed(page, title):
    return page.locator(f"ul[aria-label='{title}'] .name").all_text_contents()


def choose(page, text):
    page.fill("#search", text)
    page.press("#search", "Enter")


def chosen_spot(page):
    """The chosen entity has the only circle of its size."""
    [spot] = [(x, y) for x, y, radius, *_ in drawn(page, "arcs") if radius == 6.5]
    return spot


@pytest.mark.parametrize("name", RUNS)
def test_the_tree_has_the_trained_edges_and_the_models_radii(contents, runs, name):
    tree, model = contents(runs / name)[0]["tree"], dist_rte.load(runs / name)
    trained = nx.DiGraph(list(edges_in(model.graph)))
    assert edges_of(tree) == set(trained.edges)
    assert tree["descendant_counts"] == [len(nx.ancestors(trained, each)) for each in tree["names"]]
    points = model.embeddings(tree["names"]).double()
    radii = points.norm(dim=-1) if name == "flat" else points[:, 0].acosh()
    assert tree["radii"] == pytest.approx(radii.tolist(), abs=1e-3)
    assert sorted(tree["order"]) == list(range(len(FOREST)))


def test_in_two_dimensions_entities_go_round_in_the_models_order(contents, runs):
    tree = contents(runs / "disk")[0]["tree"]
    _, x, y = dist_rte.load(runs / "disk").embeddings([tree["names"][index] for index in tree["order"]]).T
    assert (np.diff(np.arctan2(y.numpy(), x.numpy())) >= -1e-15).all()


def test_in_more_dimensions_branches_keep_together_and_siblings_follow_their_directions(contents, runs):
    tree = contents(runs / "deep")[0]["tree"]
    turns = np.argsort(tree["order"])
    under_first = nx.DiGraph((own[0], child) for child, own in enumerate(tree["parents"]) if own)
    for top in under_first:
        below = sorted(turns[list(nx.descendants(under_first, top))])
        assert below == list(range(turns[top] + 1, turns[top] + 1 + len(below)))
    siblings = max((list(under_first[top]) for top in under_first), key=len)
    points = dist_rte.load(runs / "deep").embeddings([tree["names"][index] for index in siblings]).numpy()
    directions = points[:, 1:] / np.linalg.norm(points[:, 1:], axis=1, keepdims=True)
    main_axis = np.linalg.eigh(np.cov(directions.T)).eigenvectors[:, -1]
    assert abs(spearmanr(turns[siblings], directions @ main_axis).statistic) == pytest.approx(1)


def test_a_part_has_the_largest_branches_the_examples_and_all_their_ancestors(contents, runs):
    [run] = contents(runs / "deep", entities=10)
    shown = set(run["tree"]["names"])
    sizes = sorted((len(nx.ancestors(FOREST, name)) for name in FOREST), reverse=True)
    assert run["tree"]["descendant_counts"][:10] == sizes[:10]
    assert {answer["name"] for example in run["examples"] for answer in example["answers"]} <= shown
    assert edges_of(run["tree"]) == set(DIRECT.out_edges(shown))
    assert len(shown) < len(FOREST) / 2


def test_examples_are_the_likeliest_parents_without_those_that_give_a_held_out_edge_away(contents, runs):
    for name in ("deep", "held"):
        model, examples = dist_rte.load(runs / name), contents(runs / name)[0]["examples"]
        trained = nx.DiGraph(list(edges_in(model.graph)))
        assert len(examples) == 8
        for example in examples:
            child = example["head"]
            assert trained.has_edge(child, example["tail"]) == (name == "deep")
            left_out = nx.descendants(trained, child) if name == "held" else ()
            ranked = model.parents(child, top=len(FOREST))["name"].to_pylist()
            expected = [(each, nx.has_path(FOREST, child, each)) for each in ranked if each not in left_out]
            assert [(answer["name"], answer["known"]) for answer in example["answers"]] == expected[:5]


@pytest.mark.parametrize(("name", "split"), [("deep", "test"), ("held", "valid")])
def test_an_unfinished_run_is_measured_without_its_test_edges(contents, runs, tmp_path, name, split):
    def stop(event):
        if isinstance(event, Saved):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(runs / "edges.tsv", tmp_path / "run", stop, checkpoint_every_epochs=1, **RUNS[name])
    [run] = contents(tmp_path / "run", triples=50)
    figures = dist_rte.load(tmp_path / "run").evaluate(split=split, test_triples=50)
    assert not run["finished"]
    assert run["reconstruction"]["overall"]["map"] == figures.get("reconstruction", figures)["map"]
    assert run["reconstruction"]["overall"]["sampled_entities"] == 50
    if name == "held":
        assert (run["split"], run["prediction"]["overall"]["mrr"]) == ("valid", figures["mrr"])


def test_a_hierarchy_beside_a_run_of_links_is_refused(command, runs, run_folder, tmp_path):
    command("report", run_folder, runs / "deep").assert_refused("deep embeds a hierarchy")
    assert not (tmp_path / "report.html").exists()


def test_the_page_shows_the_figures_of_prediction_and_of_reconstruction(show, runs):
    page, figures = show(runs / "held"), dist_rte.load(runs / "held").evaluate()
    prediction, reconstruction = (
        tiles.locator("b").all_inner_texts() for tiles in page.locator(".tiles").all()
    )
    assert prediction[:2] == [f"{figures[name]:.3f}" for name in ("map", "mrr")]
    assert reconstruction[::2] == [
        f"{figures['reconstruction'][name]:.3f}" for name in ("map", "depth_correlation")
    ]
    assert "A test edge" in page.inner_text("#examples")
    assert not page.locator("#metrics").count()


def test_runs_share_a_table_only_if_they_trained_on_the_same_edges(show, runs):
    page = show([runs / name for name in ("disk", "flat")])
    header, first, *_ = rows(page, "#summary table")
    assert first == ["MAP", *(f"{dist_rte.load(runs / name).evaluate()['map']:.3f}" for name in header[1:])]
    assert not page.locator(".apart").count()
    captions = page.locator("#embedding figure > .note").all_inner_texts()
    assert ["model's own order" in each for each in captions] == [True, False]
    assert ["straight lines" in each for each in captions] == [False, True]
    choose(page, "n17")
    assert page.locator(".kin h3").all_inner_texts() == ["n17", "n17"]
    assert "different hierarchies" in show([runs / "deep", runs / "held"]).inner_text("#summary .apart")


def test_a_found_or_clicked_entity_opens_with_its_ancestors_and_children(show, runs):
    page = show(runs / "deep")
    at_first = labels(page)
    choose(page, "n17")
    assert set(listed(page, "Ancestors")) == nx.descendants(FOREST, "n17")
    assert set(listed(page, "Children")) == set(DIRECT.predecessors("n17"))
    assert {"n17", listed(page, "Children")[0]} <= set(labels(page))
    x, y = chosen_spot(page)
    canvas = page.locator("canvas")
    canvas.hover(position={"x": x, "y": y})
    assert page.inner_text(".tip") == "n17"

    page.get_by_label("Reset the view").click()
    assert labels(page) == at_first
    page.fill("#search", "n299")
    # What a search has found is marked last, with a circle of this size.
    x, y, *_ = [arc for arc in drawn(page, "arcs") if arc[2] == 4][-1]
    canvas.click(position={"x": x, "y": y})
    assert page.inner_text(".kin h3") == "n299"
    parent = listed(page, "Ancestors")[-1]
    page.locator(".kin .name").last.click()
    assert page.inner_text(".kin h3") == parent


def test_edges_are_the_arcs_that_meet_the_rim_at_right_angles_or_straight_in_flat_space(show, runs):
    def edges(page):
        """Only an edge is given a direction in which to turn."""
        (*centre, rim, _, _), *arcs = drawn(page, "arcs")
        return centre, rim, [arc for arc in arcs if len(arc) == 6]

    centre, rim, arcs = edges(show(runs / "deep"))
    assert len(DIRECT.edges) / 3 < len(arcs) <= len(DIRECT.edges)
    for x, y, radius, start, end, is_backwards in arcs:
        assert math.dist((x, y), centre) == pytest.approx(math.hypot(radius, rim))
        assert ((start - end) if is_backwards else (end - start)) % math.tau < math.pi
    assert not edges(show(runs / "flat"))[2]


def test_labels_do_not_overlap_and_zooming_brings_more(show, runs):
    page = show(runs / "deep")
    at_first = set(labels(page))
    assert {"n0", "n1", *listed(page, "Main branches")[:3]} <= at_first
    for (_, x, y, width), (_, other_x, other_y, other_width) in itertools.combinations(
        drawn(page, "labels"), 2
    ):
        assert abs(y - other_y) >= 11 or x + width <= other_x or other_x + other_width <= x
    page.get_by_label("Zoom in").click()
    assert len(set(labels(page)) - at_first) >= 5


def test_entities_are_shown_by_their_labels_as_text_and_found_by_label_or_name(show, tmp_path):
    texts = ["Root", "<b>bold</b>", *MARKUP[:2], "__proto__", None]
    terms = [
        f"[Term]\nid: X:{index}\n" + (f"name: {text}\n" if text else "") + ("is_a: X:0\n" if index else "")
        for index, text in enumerate(texts)
    ]
    (tmp_path / "terms.obo").write_text("format-version: 1.2\n\n" + "\n".join(terms))
    train(tmp_path / "terms.obo", tmp_path / "run")
    page = show(tmp_path / "run")
    assert {"Root", "<b>bold</b>", "X:5"} <= set(labels(page))
    for query in ("root", "x:0"):
        page.get_by_label("Reset the view").click()
        choose(page, query)
        assert page.inner_text(".kin h3") == "Root (X:0)"
    assert set(listed(page, "Children")) == {*texts[1:-1], "X:5"}
    assert (page.locator("script").count(), page.locator(".kin b").count()) == (2, 0)
