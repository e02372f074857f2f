"""A trained model, which scores, classifies and completes triples that are given by name."""

import logging
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from torch import Tensor

from dist_rte.checkpoint.run import Run
from dist_rte.checkpoint.snapshot import RunSnapshot
from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.given import Data, Source, source_of
from dist_rte.data.prepared import has_labels
from dist_rte.data.reading import read_triples
from dist_rte.errors import InputError
from dist_rte.executor import Executor, LocalExecutor
from dist_rte.hierarchy import Hierarchy
from dist_rte.inference.coordinates import EntitySpace
from dist_rte.inference.hierarchy import HierarchyAnswers
from dist_rte.inference.measures import Distance
from dist_rte.inference.parameters import Parameters, ShardedParameters
from dist_rte.inference.prediction import AnswerOptions, Predictor
from dist_rte.inference.run_reading import RunReading
from dist_rte.inference.search import TopEntitySearch
from dist_rte.inference.tables import Names, as_column, is_batch, side_by_side
from dist_rte.inference.vocabulary import NameList, Vocabulary
from dist_rte.models import build_model
from dist_rte.parameter_server.group import WorkerGroup
from dist_rte.scoring.arrays import rows_at
from dist_rte.scoring.classification import fit_thresholds, with_drawn_negatives
from dist_rte.scoring.exact import exact_scores
from dist_rte.scoring.known import IdSets, KnownTriples
from dist_rte.settings import ReadingSettings
from dist_rte.triples import ENTITY_COLUMNS, Side, as_records

logger = logging.getLogger(__name__)

# Entities are fetched in large batches, since each batch may read every file, and are scored in small
# batches, which stay in cache.
_NUMBERS_TO_FETCH, _NUMBERS_TO_SCORE = 1 << 24, 1 << 19
_SIDES = {None: None} | {side.field: side for side in Side}


class TrainedModel:
    """The best epoch of a run, which answers by name. It needs the run's folder, and nothing else."""

    def __init__(
        self,
        run: Run,
        checkpoint: str | None = None,
        group: WorkerGroup | None = None,
        executor: Executor | None = None,
    ) -> None:
        """Open a `checkpoint` of the run, by default that of its best epoch.

        With a `group`, the workers share the entities. They must all make the same calls, and only worker 0
        gets the rows of `predict` and `neighbors`.
        """
        self.checkpoint = checkpoint or _best_checkpoint(run)
        self.run = run = RunSnapshot.of(run, self.checkpoint)
        self.settings, self.graph = run.settings(), run.graph()
        self.model, self._executor = build_model(self.settings), executor or LocalExecutor()
        if group and group.size > 1:
            self.parameters: Parameters = ShardedParameters(run, self.checkpoint, self.model, group)
        else:
            self.parameters = Parameters(run, self.checkpoint, self.model.blocks())
        self.space = EntitySpace(self.model)
        self.vocabulary = Vocabulary(run, self.graph, self.parameters.group)
        self.reading = RunReading(self.settings, self.graph)
        parts = self.model, self.graph, self.vocabulary, self.parameters, self._executor
        self._of_hierarchy = HierarchyAnswers(*parts) if self.settings.task == "hierarchy" else None
        self.complete = self._of_hierarchy.complete if self._of_hierarchy else Predictor(*parts)
        self._entities = cache(self.vocabulary.entities)
        # Not cached_property: in Python 3.11 all instances share its lock, on which workers would deadlock.
        self._thresholds = cache(self._find_thresholds)

    def __repr__(self) -> str:
        return (
            f"<{self.settings.model} on {self.model.manifold}: {self.graph.entities:,} entities, "
            f"{self.graph.relations:,} relations, at {self.run.location}>"
        )

    def __fspath__(self) -> str:
        """Return the run's path or URL, so that a model can stand for it, as in `fit(init_from=model)`."""
        return self.run.location.url

    @property
    def entities(self) -> NameList:
        """The names of the trained entities, in the order of `embeddings()`."""
        return self._entities()

    @property
    def relations(self) -> NameList:
        """The names of the trained relations."""
        return self.vocabulary.relations()

    def score(
        self,
        head: Names | Data,
        relation: Names | None = None,
        tail: Names | None = None,
        *,
        side: Literal["head", "tail"] | None = None,
        **reading: Any,
    ) -> np.ndarray:
        """Return a score for each triple: higher is more likely.

        Give heads, relations and tails, where a single name goes with all of the others. Or give one thing
        that `fit` takes as data, such as a table or a file, with any settings for reading it that
        differ from the run's.
        With reciprocal relations, `side` chooses the one direction by which `predict` ranks that side.

        A hierarchy gives the is-a score, and needs no relation: `score(child, parent)`.
        """
        if side not in _SIDES:
            raise InputError(f"side must be head or tail, not {side!r}")
        if side and self._of_hierarchy:
            raise InputError("side cannot apply to a hierarchy, which scores each pair in one way")
        triples = self.vocabulary.triple_ids(self._triples(head, relation, tail, reading))
        return self._scores(triples, _SIDES[side])

    def classify(
        self, head: Names | Data, relation: Names | None = None, tail: Names | None = None, **reading: Any
    ) -> pa.Table:
        """Return a table of the triples, each with its `score`, its relation's `threshold` and a `label`.

        The label is true if the score reaches the threshold. Give the triples as three names or lists of
        names, or as one table or file.
        """
        table = self._triples(head, relation, tail, reading)
        triples = self.vocabulary.triple_ids(table)
        scores, thresholds = self._scores(triples), self._thresholds()[as_records(triples)["relation"]]
        results = {"score": scores, "threshold": thresholds, "label": scores >= thresholds}
        return pa.table({field: table[field] for field in NAME_COLUMNS} | results)

    def predict(
        self,
        *,
        head: Names | None = None,
        relation: Names | None = None,
        tail: Names | None = None,
        top: int = 10,
        known: bool = False,
        type_constrained: bool = False,
        candidates: Names | None = None,
    ) -> pa.Table:
        """Give two of head, relation and tail, and get the likeliest triples with their scores, best first.

        Lists are a batch of queries, whose answers also have the `query`'s index and a `rank`. The query's
        own entity is an answer only if the data has a self-loop of that relation.

        A hierarchy needs only a head, for its ancestors, or a tail, for its descendants. Each answer then
        says what the tail is `known` to be to the head: its parent, an ancestor, a descendant, or no.

        Args:
            top: Answers for each query.
            known: Include the triples of the run's data.
            type_constrained: Keep to the entities that the data has on that side of that relation.
            candidates: Keep to these answers.
        """
        given = {"head": head, "relation": relation, "tail": tail}
        table = self.complete(side_by_side(given), AnswerOptions(top, known, type_constrained, candidates))
        return table if any(map(is_batch, given.values())) else table.drop_columns(["query", "rank"])

    def parents(
        self, name: Names, top: int = 10, *, known: bool = True, candidates: Names | None = None
    ) -> pa.Table:
        """Return the `name` and `score` of an entity's likeliest direct parents in a hierarchy, best first.

        `known` says what the data has each to be: parent, ancestor, descendant or no. With `known=False`,
        only the last kind is listed. For a list of names, each row also has whom it is a `parent_of`, the
        `query`'s index and a `rank`. If the data gave its entities labels, the last column is the `label`.
        """
        options = AnswerOptions(top, known, candidates=candidates)
        found = self.hierarchy_answers("parents").parents(as_column(name), options)
        found = found.rename_columns({"tail": "name", "head": "parent_of"})
        columns = ["name", "score", "known", *["parent_of", "query", "rank"] * is_batch(name)]
        return self._with_labels(found.select(columns))

    def depth(self, names: Names | None = None) -> pa.Table:
        """Return the `name`, `radius` and `depth` of entities of a hierarchy, by default of all `entities`.

        The radius is the distance from the origin, and the depth is the longest path from a root in the data.
        If the data gave its entities labels, the last column is the `label`.
        """
        answers = self.hierarchy_answers("depth")
        return self._with_labels(answers.depths(as_column(self.entities if names is None else names)))

    def _with_labels(self, answers: pa.Table) -> pa.Table:
        """Return the answers with the `label` of each `name`, if the graph has labels."""
        labels = self.graph.entity_labels(self.vocabulary.entity_ids(answers["name"]))
        if labels is None:
            return answers
        # A label is only shown, so its tabs and line breaks must not keep the answers from being TSV.
        return answers.append_column("label", pc.replace_substring_regex(labels.fill_null(""), r"\s+", " "))

    def hierarchy(self) -> Hierarchy:
        """Return the hierarchy that the run trained on, as ids. `graph.entity_names` gives their names."""
        self.hierarchy_answers("hierarchy")
        return self.graph.hierarchy()

    def hierarchy_answers(self, query: str) -> HierarchyAnswers:
        """Return what answers the named query, or raise an InputError if the run is not a hierarchy."""
        if self._of_hierarchy is None:
            raise InputError(f"{query} needs a run of --task hierarchy, and {self.run.location} is not one")
        return self._of_hierarchy

    def neighbors(self, name: Names, top: int = 10, *, candidates: Names | None = None) -> pa.Table:
        """Return the `name` and `distance` of the nearest other entities, by the manifold's own distance.

        For a list of names, each row also has whom it is a `neighbor_of`, the `query`'s index and a `rank`.
        """
        names, options = as_column(name), AnswerOptions(top, candidates=candidates)
        ids, listed = self.vocabulary.entity_ids(names), options.candidate_ids(self.vocabulary.entity_ids)
        anchors, themselves = (
            self.parameters.entities(ids),
            IdSets.empty(len(ids)).adding(np.arange(len(ids)), ids),
        )
        roles, untrained = np.zeros_like(ids), self.vocabulary.untrained_entities
        search = TopEntitySearch(
            Distance(self.space), roles, anchors, themselves, untrained, lambda _: listed, top
        )
        best = search.over(self.parameters, self._executor).gathered(self.parameters.group, top)
        found = {"name": self.graph.entity_names(best.ids), "distance": best.values}
        batch = {"neighbor_of": names.take(best.queries), "query": best.queries, "rank": best.ranks}
        return pa.table(found | batch if is_batch(name) else found)

    def embeddings(
        self, names: Names | None = None, coordinates: Literal["ambient", "poincare", "tangent"] = "ambient"
    ) -> Tensor:
        """Return the embeddings of `names` as [names, coordinates], by default those of all `entities`."""
        vocabulary = self.vocabulary
        ids = vocabulary.trained_entities if names is None else vocabulary.entity_ids(as_column(names))
        return self.space.convert(self.parameters.entities(ids)["embedding"], coordinates)["embedding"]

    def read_triples(self, source: Source, reading: ReadingSettings) -> Iterator[pa.Table]:
        """Yield the triples of a source by name. Those of a hierarchy become child, `is_a` and parent."""
        if self._of_hierarchy:
            return self._of_hierarchy.rows.read(source, reading)
        return read_triples(source, reading)

    def _triples(
        self, head: Any, relation: Names | None, tail: Names | None, reading: dict[str, Any]
    ) -> pa.Table:
        """Return the arguments of `score` or `classify` as a table of head, relation and tail names."""
        if relation is None and tail is None:
            none = side_by_side(dict.fromkeys(NAME_COLUMNS, ()))
            source = source_of(head)
            return pa.concat_tables(
                [none, *self.read_triples(source, self.reading.for_queries(source, reading))]
            )
        if self._of_hierarchy and tail is None:
            relation, tail = None, relation
        if head is None or tail is None or (relation is None and not self._of_hierarchy):
            raise InputError("give a head, a relation and a tail, and names must be text")
        if reading:
            raise InputError(f"{', '.join(reading)} is not for triples that are given by their names")
        table = side_by_side({"head": head, "relation": relation, "tail": tail})
        return self._of_hierarchy.rows.oriented(table) if self._of_hierarchy else table

    def _scores(self, triples: np.ndarray, side: Side | None = None) -> np.ndarray:
        """Return the exact score of each triple of ids, [n, 3]. Workers share the work and the result."""
        if self._of_hierarchy:
            return self._of_hierarchy.scores(triples[:, ENTITY_COLUMNS])
        group, scores = self.parameters.group, np.zeros(len(triples))
        widths = [(block.manifold.width, block.scope == "entity") for block in self.model.blocks()]
        batch = group.size * max(
            1, _NUMBERS_TO_FETCH // sum(2 * width for width, of_entity in widths if of_entity)
        )
        step = max(1, _NUMBERS_TO_SCORE // sum(width for width, _ in widths))
        for first in range(0, len(triples), batch):
            own = np.arange(first + group.rank, min(first + batch, len(triples)), group.size)
            heads, relations, tails = triples[own].T
            ends = self.parameters.entities(np.concatenate([heads, tails]))
            for start in range(0, len(own), step):
                some = np.arange(start, min(start + step, len(own)))
                head, tail = rows_at(ends, some), rows_at(ends, len(own) + some)
                scores[own[some]] = exact_scores(
                    self.model, head, relations[some], tail, self.parameters.relations, side
                )
        return group.sum(scores)

    def _find_thresholds(self) -> np.ndarray:
        """Return each relation's classification threshold: the stored one, or else as evaluation fits it."""
        if self._of_hierarchy:
            return np.array([self._of_hierarchy.calibration().threshold])
        result = self.run.result_of(self.checkpoint)
        if result and result.thresholds is not None:
            return np.array(result.thresholds)
        examples = self.graph.held_out("valid")
        if not len(examples.triples):
            raise InputError("the run has no thresholds, and no validation triples to choose them on")
        if not has_labels(examples):
            logger.info("The validation split has no false triples, so thresholds are fitted on drawn ones")
            examples = with_drawn_negatives(examples.triples, KnownTriples(self.graph))
        assert examples.labels is not None
        relations = as_records(examples.triples)["relation"]
        return fit_thresholds(
            self._scores(examples.triples), examples.labels, relations, self.graph.relations
        )


def _best_checkpoint(run: Run) -> str:
    """Return the name of the checkpoint that holds the run's model, and warn if training is unfinished."""
    latest = run.latest_checkpoint()
    if not latest.progress.finished:
        logger.warning("%s has not finished: it is at epoch %d", run.location, latest.progress.position.epoch)
    return latest.model_checkpoint
