"""A trained hierarchy's answers: depths, likely parents and children, and the scores of pairs."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.edges import are_implied, pair_keys
from dist_rte.data.is_a import IS_A
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import InputError
from dist_rte.executor import Executor
from dist_rte.hierarchy.kinship import descendant_lists, example_pairs
from dist_rte.hierarchy.ranking import radii_of
from dist_rte.inference.is_a import PairMeasure, is_a_scores, parent_scores
from dist_rte.inference.parameters import Parameters
from dist_rte.inference.prediction import AnswerOptions
from dist_rte.inference.search import TopEntitySearch
from dist_rte.inference.tables import side_by_side
from dist_rte.inference.vocabulary import Vocabulary
from dist_rte.models import Model
from dist_rte.scoring.classification import best_threshold
from dist_rte.scoring.is_a_rows import IsARows
from dist_rte.scoring.known import IdSets, hierarchy_with
from dist_rte.triples import HEAD, TAIL

_PAIRS_TO_FETCH = 1 << 18
_EXAMPLES_OF_A_KIND = 10_000


class Calibration(NamedTuple):
    """Two is-a scores that suit one embedding, since its scale depends on its manifold and its training."""

    threshold: float  # best tells the trained ancestors from reversed, related and random pairs
    sure: float  # midway from there to the median score of those ancestors


class HierarchyAnswers:
    """Answers questions about a hierarchy from its embedding. All workers must call it together."""

    def __init__(
        self,
        model: Model,
        graph: PreparedGraph,
        vocabulary: Vocabulary,
        parameters: Parameters,
        executor: Executor,
    ) -> None:
        assert graph.manifest.hierarchy is not None
        self.rows = IsARows(graph.manifest.hierarchy)
        self._graph, self._vocabulary, self._parameters, self._executor = (
            graph,
            vocabulary,
            parameters,
            executor,
        )
        self._is_a = PairMeasure(model.manifold, is_a_scores)
        self.calibration = cache(self._calibrate)
        self._known = cache(lambda: hierarchy_with(graph, graph.true_outside_train()))
        self._descendants = cache(lambda: descendant_lists(self._known()))

    def depths(self, names: pa.ChunkedArray) -> pa.Table:
        """Return each entity's `name`, its `radius` in the model, and its `depth` in the data."""
        ids = self._vocabulary.entity_ids(names)
        radii = radii_of(self._parameters.entities(ids)["embedding"].numpy(), self._is_a.manifold)
        return pa.table({"name": names, "radius": radii, "depth": self._known().depths[ids]})

    def scores(self, pairs: np.ndarray) -> np.ndarray:
        """Return the is-a score of each child and parent, [n, 2]. Workers share the work and the result."""
        group, scores = self._parameters.group, np.zeros(len(pairs))
        batch = group.size * _PAIRS_TO_FETCH
        for first in range(0, len(pairs), batch):
            own = np.arange(first + group.rank, min(first + batch, len(pairs)), group.size)
            points = self._parameters.entities(pairs[own].ravel())["embedding"]
            scores[own] = self._is_a.scores(points[::2], points[1::2])
        return group.sum(scores)

    def complete(self, queries: pa.Table, options: AnswerOptions, first_query: int = 0) -> pa.Table:
        """Return the likeliest ancestors of each head, or descendants of each tail, as `Predictor` does.

        A further column says what the tail is `known` to be to the head.
        """
        return self._search(self._is_a, queries, options, first_query)

    def parents(self, names: pa.ChunkedArray, options: AnswerOptions) -> pa.Table:
        """Return what `complete` does for these heads, but by the score of being a direct parent."""
        measure = PairMeasure(self._is_a.manifold, partial(parent_scores, sure=self.calibration().sure))
        return self._search(
            measure, side_by_side({"head": names, "relation": None, "tail": None}), options, 0
        )

    def _search(
        self, measure: PairMeasure, queries: pa.Table, options: AnswerOptions, first_query: int
    ) -> pa.Table:
        if options.type_constrained:
            raise InputError("type_constrained cannot apply to a hierarchy, which has only one relation")
        names, asks_parent = _anchors(self.rows.oriented(queries), first_query)
        anchors = self._vocabulary.entity_ids(names)
        listed = options.candidate_ids(self._vocabulary.entity_ids)
        search = TopEntitySearch(
            measure,
            np.where(asks_parent, TAIL, HEAD),
            self._parameters.entities(anchors),
            self._left_out(anchors, options.known),
            self._vocabulary.untrained_entities,
            lambda _: listed,
            options.top,
        )
        best = search.over(self._parameters, self._executor).gathered(self._parameters.group, options.top)
        pairs = np.stack([anchors[best.queries], best.ids], 1)
        pairs = np.where(asks_parent[best.queries, None], pairs, pairs[:, ::-1])
        ends = self._graph.entity_names(pairs.T.ravel())
        triples = {
            "head": ends[: len(pairs)],
            "relation": pa.repeat(IS_A, len(pairs)),
            "tail": ends[len(pairs) :],
        }
        places = {"query": first_query + best.queries, "rank": best.ranks}
        return pa.table(triples | {"score": -best.values} | places | {"known": self._kinship(pairs)})

    def _calibrate(self) -> Calibration:
        """Score a seeded sample of the trained pairs, and about as many false ones."""
        true, *others = example_pairs(self._graph.hierarchy(), _EXAMPLES_OF_A_KIND, np.random.default_rng(0))
        false = np.concatenate(others)[:: len(others)]
        false = false[~are_implied(self._known(), false) & (false[:, 0] != false[:, 1])]
        scores = self.scores(np.concatenate([true, false]))
        threshold = best_threshold(scores, np.arange(len(scores)) < len(true))
        return Calibration(threshold, (threshold + float(np.median(scores[: len(true)]))) / 2)

    def _left_out(self, anchors: np.ndarray, allows_known: bool) -> IdSets:
        """Return the entities that must not answer: each anchor, and perhaps all above it and below it."""
        distinct = np.unique(anchors)
        owners, members = [distinct], [distinct]
        if not allows_known:
            for starts, kin in (self._known().closure_of(distinct), self._descendants()(distinct)):
                owners.append(np.repeat(distinct, np.diff(starts)))
                members.append(kin)
        return IdSets.matching(anchors, np.concatenate(owners), np.concatenate(members))

    def _kinship(self, pairs: np.ndarray) -> pa.Array:
        """Return what the second entity of each pair is to the first, in the data."""
        known = self._known()
        cases = {
            "parent": np.isin(pair_keys(*pairs.T), pair_keys(*known.edges())),
            "ancestor": are_implied(known, pairs),
            "descendant": are_implied(known, pairs[:, ::-1]),
        }
        return pa.array(np.select(list(cases.values()), list(cases), "no"), pa.string())


def _anchors(queries: pa.Table, first_query: int) -> tuple[pa.ChunkedArray, np.ndarray]:
    """Return the name that each query gives, and whether it is the head. It must give exactly one."""
    has_head, has_tail = (
        pc.binary_length(queries[end]).fill_null(0).to_numpy() > 0 for end in ("head", "tail")
    )
    if len(bad := np.flatnonzero(has_head == has_tail)):
        which = f"query {first_query + bad[0]} (counting from 0)" if len(queries) > 1 else "this query"
        fault = "both: score rates a pair" if has_head[bad[0]] else "neither"
        raise InputError(
            "on a hierarchy, give a head to find its ancestors, or a tail to find its descendants; "
            f"{which} has {fault}"
        )
    return pc.if_else(has_head, queries["head"], queries["tail"]), has_head
