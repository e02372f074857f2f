"""Gather what a report shows of each run, and write the page."""

import logging
import os
import posixpath
from collections.abc import Sequence
from typing import Any

import numpy as np

from dist_rte.api.model import Embedding
from dist_rte.checkpoint.manifest import Progress
from dist_rte.checkpoint.run import Run
from dist_rte.data.prepared import PreparedGraph, true_triples
from dist_rte.errors import InputError
from dist_rte.jobs.locations import PathLike, output_location
from dist_rte.report.comparison import GraphComparison, Split, hierarchy_basis
from dist_rte.report.examples import entities_in, example_parents, example_predictions
from dist_rte.report.history import describe
from dist_rte.report.page import is_report, render
from dist_rte.report.picture import MOST_RELATIONS, best_connected, picture
from dist_rte.report.tree import tree
from dist_rte.resolution import resolve_for_evaluation
from dist_rte.settings import EvaluationSettings, ResourceSettings
from dist_rte.settings.commands import ReportSettings
from dist_rte.storage import Location
from dist_rte.training.worker import EvaluationJob

logger = logging.getLogger(__name__)

MOST_RUNS = 8
# Ranking and predicting read every entity's numbers for each query. These bound that work.
_NUMBERS_TO_RANK = {"fused": 1 << 34, "torch": 1 << 30}
_NUMBERS_TO_PREDICT = 1 << 28
_TRIPLES = 200, 100_000  # the fewest and the most that are ranked by default
_EXAMPLES = 1, 8  # the fewest and the most example queries
_ENTITIES_IN_A_PICTURE, _ENTITIES_IN_A_TREE = 5000, 20_000  # by default
_ENTITIES_TO_RANK = 20_000  # of a hierarchy, by default


class _ReportedModel(Embedding):
    """A trained model that can also rank a sample of a split that all runs of a report share."""

    def rank_sample(
        self, split: Split, triples: int, order: np.ndarray | None, workers: int | None
    ) -> dict[str, Any]:
        """Return detailed metrics on `triples` of a split, sampled after its rows are put in `order`."""
        asked = EvaluationSettings(split=split, details=True, test_triples=triples, workers=workers)
        return self._on_workers(
            asked, lambda _, settings: EvaluationJob(self.run, self.checkpoint, settings, asked, None, order)
        )


def write_report(
    runs: PathLike | Sequence[PathLike], out: PathLike = "report.html", **options: Any
) -> Location:
    """Write one HTML report of one run or several to `out`, and return its location.

    The `options` are the flags of `dist-rte report`.
    """
    asked = ReportSettings.parse(options)
    opened = [Run(Location.of(run)) for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    if not 1 <= len(opened) <= MOST_RUNS:
        raise InputError(f"a report shows from 1 to {MOST_RUNS} runs, not {len(opened)}")
    file = _output_file(out)
    progresses = [_progress(run) for run in opened]
    task = _common_task(opened)
    # All runs use one split, so that they compare. While any is unfinished that is valid, since the user may
    # still be choosing settings.
    split = asked.split or ("test" if all(map(Run.has_finished, opened, progresses)) else "valid")
    models = [
        _ReportedModel(run) if progress else None for run, progress in zip(opened, progresses, strict=True)
    ]
    if asked.triples is None and task == "links":  # all runs also rank a sample of one size
        most = min(map(_affordable_triples, filter(None, models)), default=0)
        asked = asked.model_copy(update={"triples": most})
    graphs = [run.graph() if run.manifest().data_fingerprint else None for run in opened]
    comparison, sections = GraphComparison(list(filter(None, graphs))), []
    for run, progress, graph in zip(opened, progresses, graphs, strict=True):
        logger.info("Reading %s", run.location)
        model = models.pop(0)  # so that what it has read is freed before the next
        section = describe(run, progress)
        if model and task == "hierarchy":
            section |= _hierarchy_section(model, split, asked)
        elif model:
            section |= _links_section(model, split, asked, comparison)
        sections.append(section | {"validation_basis": graph and _validation_basis(run, graph, comparison)})
    _choose_overall_figures(sections)
    file.write(render(sections))
    return file


def _output_file(out: PathLike) -> Location:
    """Return the location of `out`. Raise InputError if it is a folder, or a file that is not a report."""
    file = Location.of(out)
    if file.exists() and file.details()["type"] == "directory":
        raise InputError(f"--out {file} is a folder: name a file, such as report.html")
    if file.exists() and file.details()["size"] and not is_report(file):
        raise InputError(f"{file} exists and is not an earlier report: choose another --out")
    output_location(posixpath.dirname(out) or ".")
    return file


def _progress(run: Run) -> Progress | None:
    """Return the progress at a run's latest checkpoint, or None if it has no checkpoint yet."""
    run.manifest()  # raises if the folder is not a run
    return run.latest_checkpoint().progress if run.checkpoint_names() else None


def _common_task(runs: list[Run]) -> str:
    """Return the task of the runs, or raise InputError if they have different ones."""
    by_task = {run.settings().task: run.location for run in runs}
    if len(by_task) > 1:
        raise InputError(
            f"{by_task['hierarchy']} embeds a hierarchy and {by_task['links']} predicts links, so they have "
            "no figure in common: write a report of each"
        )
    return next(iter(by_task))


def _embedding_numbers(model: Embedding) -> int:
    """Return how many numbers the entities' embeddings have, which one query must read."""
    return model.graph.entities * model.model.manifold.width


def _affordable_triples(model: Embedding) -> int:
    """Return how many triples this model can rank within a report's budget of work."""
    budget = _NUMBERS_TO_RANK[resolve_for_evaluation(model.settings, ResourceSettings()).backend or "torch"]
    return int(np.clip(budget // _embedding_numbers(model), *_TRIPLES))


def _affordable_examples(model: Embedding) -> int:
    """Return how many example queries this model can answer within a report's budget of work."""
    return int(np.clip(_NUMBERS_TO_PREDICT // _embedding_numbers(model), *_EXAMPLES))


def _hierarchy_section(model: Embedding, split: Split, asked: ReportSettings) -> dict[str, Any]:
    """Return the parts of a hierarchy's section that need its parameters: figures, examples and tree."""
    graph = model.graph
    edges = true_triples(graph.held_out(split))
    has_edges = len(edges) > 0
    if not has_edges and asked.split is None and split == "test" and graph.manifest.rows("valid"):
        return _hierarchy_section(model, "valid", asked)
    queries = edges if has_edges else graph.read_train(np.array([[0, graph.triples]]))
    examples = example_parents(model, queries, _affordable_examples(model), are_held_out=has_edges)
    figures = _hierarchy_figures(model, split, asked)
    return {
        "split": split if has_edges else "train",
        "held_out_edges": len(edges),
        "reconstruction": _with_basis(figures.get("reconstruction", figures), hierarchy_basis(graph)),
        "prediction": _with_basis(figures, hierarchy_basis(graph, split)) if has_edges else None,
        "examples": examples,
        "tree": tree(model, asked.entities or _ENTITIES_IN_A_TREE, entities_in(examples, graph)),
    }


def _hierarchy_figures(model: Embedding, split: Split, asked: ReportSettings) -> dict[str, Any]:
    """Return what `evaluate` gives for a hierarchy: as the run stored it, unless something else is asked."""
    result = model.run.result_of(model.checkpoint)
    if result and split == "test" and not asked.triples:
        return result.test or {}
    if asked.triples == 0:
        return {}
    # An empty test split gives the figures of reconstruction, and an empty valid split gives none.
    return model.evaluate(
        split=split if model.graph.manifest.rows(split) else "test",
        test_triples=asked.triples or _ENTITIES_TO_RANK,
        workers=asked.workers,
    )


def _with_basis(figures: dict[str, Any], basis: dict[str, str]) -> dict[str, Any] | None:
    """Return a hierarchy's figures with all that must be equal to compare them, or None without any."""
    sample = {"sample": str(figures.get("sampled_entities", "all"))}
    return {"overall": _overall(figures), "overall_basis": basis | sample} if figures else None


def _links_section(
    model: _ReportedModel, split: Split, asked: ReportSettings, comparison: GraphComparison
) -> dict[str, Any]:
    """Return the parts of a run's section that need its parameters: metrics, examples and picture."""
    graph = model.graph
    triples = true_triples(graph.held_out(split))
    if not len(triples) and asked.split is None and split == "test":
        return _links_section(model, "valid", asked, comparison)
    queries = triples if len(triples) else graph.read_train(np.array([[0, min(graph.triples, 10_000)]]))
    examples = example_predictions(model, queries, _affordable_examples(model))
    sample = best_connected(graph, asked.entities or _ENTITIES_IN_A_PICTURE, entities_in(examples, graph))
    return {
        "split": split if len(triples) else "train",
        "evaluation": _evaluation(model, split, len(triples), asked, comparison),
        "examples": examples,
        "picture": picture(model, sample),
    }


def _evaluation(
    model: _ReportedModel, split: Split, triples: int, asked: ReportSettings, comparison: GraphComparison
) -> dict[str, Any]:
    """Return the metrics on a sample of a split of `triples` true triples, with the run's stored ones."""
    ranked, basis = min(asked.triples or 0, triples), comparison.basis(model.graph, split)
    order = comparison.common_order(model.graph, split) if 0 < ranked < triples else None
    figures = model.rank_sample(split, ranked, order, asked.workers) if ranked else {}
    result = model.run.result_of(model.checkpoint)
    stored = result.test if split == "test" and result else None
    relations = sorted(figures.get("by_relation", {}).items(), key=lambda item: -item[1]["triples"])
    return {
        "triples": triples,
        "ranked": ranked,
        "basis": basis.of_ranks(ranked, triples, in_stored_order=order is None),
        "overall": _overall(figures),
        "stored": stored
        and {"figures": stored, "basis": basis.of_ranks(stored.get("sampled_triples", triples), triples)},
        "by_mapping": list(figures.get("by_mapping", {}).items()),
        "by_relation": relations[:MOST_RELATIONS],
        "relations_left_out": max(0, len(relations) - MOST_RELATIONS),
    }


def _overall(figures: dict[str, Any]) -> dict[str, Any]:
    """Return the metrics of all triples together, without the breakdowns by side, class or relation."""
    return {name: value for name, value in figures.items() if not isinstance(value, dict)}


def _choose_overall_figures(sections: list[dict[str, Any]]) -> None:
    """Set each section's headline metrics in place, to its stored ones or to those just computed.

    The stored ones are preferred, unless they come from fewer triples or would not compare with those of the
    other runs.
    """
    evaluations = [section["evaluation"] for section in sections if section.get("evaluation")]
    for evaluation in evaluations:
        own = evaluation["stored"]
        peers = [each["stored"] for each in evaluations if each["basis"] == evaluation["basis"]]
        are_comparable = own and all(peer and peer["basis"] == own["basis"] for peer in peers)
        size = own["figures"].get("sampled_triples", evaluation["triples"]) if own else 0
        if own and (not evaluation["ranked"] or (are_comparable and size >= evaluation["ranked"])):
            evaluation |= {"overall": _overall(own["figures"]), "overall_basis": own["basis"]}
        else:
            evaluation["overall_basis"] = evaluation["basis"]
    for section in sections:
        if evaluation := section.get("evaluation"):
            del evaluation["stored"]
            section["evaluation"] = evaluation if evaluation["overall"] else None


def _validation_basis(run: Run, graph: PreparedGraph, comparison: GraphComparison) -> dict[str, str]:
    """Return digests of all that must be equal for two runs' validation curves to be comparable."""
    settings = run.settings()
    if settings.task == "hierarchy":
        ranked = min(settings.valid_triples, graph.manifest.rows("valid"))
        return hierarchy_basis(graph, "valid") | {"sample": str(ranked)}
    basis = comparison.basis(graph, "valid")
    if settings.select_by == "accuracy":
        return {"triples": basis.triples}
    ranks = basis.of_ranks(settings.valid_triples, len(true_triples(graph.held_out("valid"))))
    every = -(-graph.entities // settings.valid_candidates)
    return ranks | {"candidates": f"one in {every} of {basis.candidates}"}
