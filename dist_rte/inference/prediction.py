"""Complete triples that lack their head, their relation or their tail."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.forms.rows import NAME_COLUMNS
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import InputError
from dist_rte.executor import Executor
from dist_rte.inference.measures import NegatedScore
from dist_rte.inference.parameters import Parameters
from dist_rte.inference.search import Answers, TopEntitySearch, best_of
from dist_rte.inference.tables import Names, as_column
from dist_rte.inference.vocabulary import Vocabulary
from dist_rte.models import Model
from dist_rte.scoring.arrays import role_of, rows_at
from dist_rte.scoring.exact import exact_scores
from dist_rte.scoring.known import IdSets, KnownTriples
from dist_rte.triples import HEAD, TAIL, Side

_NUMBERS_AT_ONCE = 1 << 19
_RELATION_COLUMN = NAME_COLUMNS.index("relation")


@dataclass
class AnswerOptions:
    """How many answers each query gets, and which may be among them."""

    top: int = 10
    known: bool = False  # whether triples of the run's data may be answers
    type_constrained: bool = False  # allow only entities that the data has on that side of that relation
    candidates: Names | None = None  # allow only these names

    def __post_init__(self) -> None:
        if not isinstance(self.top, int | np.integer) or self.top < 1:
            raise InputError(f"top must be a whole number of at least 1, not {self.top!r}")
        if self.candidates is not None:
            self.candidates = as_column(self.candidates)  # an iterator could be read only once

    def candidate_ids(self, find: Callable[[pa.Array], np.ndarray]) -> np.ndarray | None:
        """Return the sorted ids of the `candidates`, looked up by `find`, or None if any may answer."""
        return None if self.candidates is None else np.unique(find(self.candidates))


class _Queries(NamedTuple):
    """Triples of ids, each of which lacks its head, its relation or its tail."""

    triples: np.ndarray  # [n, 3] ids, with 0 for the part that is missing
    blanks: np.ndarray  # the column of each query's missing part


class Predictor:
    """Finds the likeliest completions of triples, as `predict` does. All workers must call it together."""

    def __init__(
        self,
        model: Model,
        graph: PreparedGraph,
        vocabulary: Vocabulary,
        parameters: Parameters,
        executor: Executor,
    ) -> None:
        self._vocabulary = vocabulary
        self._model, self._graph, self._parameters, self._executor = model, graph, parameters, executor
        self._known, self._measure = KnownTriples(graph), NegatedScore(model, parameters)

    def __call__(self, queries: pa.Table, options: AnswerOptions, first_query: int = 0) -> pa.Table:
        """Return the best completions of `queries`, whose rows each lack a head, a relation or a tail.

        A missing name is null or empty. The result has the columns head, relation, tail, score, query and
        rank, where `query` counts the rows of `queries` from `first_query`.
        """
        (triples, blanks), parts = self._ids(queries, first_query), []
        lacks_relation = blanks == _RELATION_COLUMN
        for answer, is_of_kind in ((self._entities, ~lacks_relation), (self._relations, lacks_relation)):
            if len(indices := np.flatnonzero(is_of_kind)):
                found = best_of(answer(_Queries(triples[indices], blanks[indices]), options), options.top)
                parts.append(found._replace(queries=indices[found.queries]))
        best = best_of(parts, options.top).gathered(self._parameters.group, options.top)

        blanks, columns = blanks[best.queries], {}
        for column, field in enumerate(NAME_COLUMNS):
            ids = best.ids[blanks == column]
            names = (
                pa.array(self._graph.relation_names).take(ids)
                if column == _RELATION_COLUMN
                else self._graph.entity_names(ids)
            )
            # Each row takes its query's own name, or the answer's, which follow all the queries' names.
            indices = best.queries.copy()
            indices[blanks == column] = len(queries) + np.arange(len(ids))
            columns[field] = pa.chunked_array([*queries[field].chunks, names], pa.string()).take(indices)
        return pa.table(
            columns | {"score": -best.values, "query": first_query + best.queries, "rank": best.ranks}
        )

    def _ids(self, queries: pa.Table, first_query: int) -> _Queries:
        """Return the queries as ids. Raise InputError for a bad name, or unless one part is missing."""
        is_given = np.stack(
            [pc.binary_length(queries[field]).fill_null(0).to_numpy() > 0 for field in NAME_COLUMNS], 1
        )
        if len(bad := np.flatnonzero(is_given.sum(1) != 2)):
            where = (
                f", but query {first_query + bad[0]} (counting from 0) has" if len(queries) > 1 else ", not"
            )
            raise InputError(
                "give a relation with either a head or a tail, or a head and a tail: "
                f"two of the three{where} {is_given[bad[0]].sum()}"
            )
        triples = np.zeros(is_given.shape, np.int64)
        for column, field in enumerate(NAME_COLUMNS):
            find = self._vocabulary.relation_ids if field == "relation" else self._vocabulary.entity_ids
            if (rows := is_given[:, column]).any():
                triples[rows, column] = find(queries[field].filter(rows))
        return _Queries(triples, is_given.argmin(1))

    def _entities(self, queries: _Queries, options: AnswerOptions) -> Iterator[Answers]:
        """Yield the best of this worker's entities for queries that lack their head or their tail."""
        triples, relations = queries.triples, queries.triples[:, _RELATION_COLUMN]
        lacks_tail = queries.blanks == TAIL.column
        roles = role_of(relations, np.where(lacks_tail, TAIL, HEAD))
        anchors = np.where(lacks_tail, triples[:, HEAD.column], triples[:, TAIL.column])
        left_out = IdSets.empty(len(roles)) if options.known else self._known.answers(roles, anchors)
        # A relation that moves entities little scores (e, r, e) best, though most relations never hold of it.
        irreflexive = np.flatnonzero(~self._known.has_self_loops()[relations])
        left_out = left_out.adding(irreflexive, anchors[irreflexive])
        listed = options.candidate_ids(self._vocabulary.entity_ids)
        domains = self._known.domains(roles) if options.type_constrained else None

        @cache
        def candidates(role: int) -> np.ndarray | None:
            if domains is None:
                return listed
            return (
                domains[role] if listed is None else np.intersect1d(domains[role], listed, assume_unique=True)
            )

        rows, untrained = self._parameters.entities(anchors), self._vocabulary.untrained_entities
        search = TopEntitySearch(self._measure, roles, rows, left_out, untrained, candidates, options.top)
        yield search.over(self._parameters, self._executor)

    def _relations(self, queries: _Queries, options: AnswerOptions) -> Iterator[Answers]:
        """Yield the best relations for this worker's share of the queries that lack their relation.

        Relations are few enough to score all of them exactly.
        """
        parameters, group, (heads, _, tails) = self._parameters, self._parameters.group, queries.triples.T
        listed = options.candidate_ids(self._vocabulary.relation_ids)
        ids = self._vocabulary.trained_relations if listed is None else listed
        ends, is_allowed = (
            [parameters.entities(heads), parameters.entities(tails)],
            self._relation_filter(heads, tails, options),
        )
        at_once = max(1, _NUMBERS_AT_ONCE // sum(block.manifold.width for block in self._model.blocks()))
        own_queries, step = np.arange(group.rank, len(heads), group.size), max(1, at_once // max(1, len(ids)))
        for indices in (own_queries[start : start + step] for start in range(0, len(own_queries), step)):
            (head, tail), allowed = (rows_at(rows, indices[:, None]) for rows in ends), is_allowed(indices)
            for some in (ids[start : start + at_once] for start in range(0, len(ids), at_once)):
                scores = exact_scores(self._model, head, some, tail, parameters.relations)
                yield Answers.of(indices, some, np.where(allowed[:, some], -scores, np.inf), options.top)

    def _relation_filter(
        self, heads: np.ndarray, tails: np.ndarray, options: AnswerOptions
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from query indices to a mask [queries, relations] of the allowed answers.

        Unless known triples are wanted, a relation that already links the head to the tail is not allowed.
        Under a type constraint, the data must have both entities on their sides of the relation.
        """
        relations, rules = self._graph.relations, []
        if not options.known:
            known = self._known.triples_with(heads, HEAD)
            pairs = known["head"].astype(np.int64) << 32 | known["tail"]
            rules.append((IdSets.matching(heads << 32 | tails, pairs, known["relation"]), False))
        for side, entities in zip(Side, (heads, tails), strict=True) if options.type_constrained else ():
            known = self._known.triples_with(entities, side)
            rules.append((IdSets.matching(entities, known[side.field], known["relation"]), True))

        def is_allowed(indices: np.ndarray) -> np.ndarray:
            allowed = np.ones((len(indices), relations), bool)
            for sets, must_be_member in rules:
                is_member = np.zeros_like(allowed)
                is_member[sets.within(indices, range(relations))] = True
                allowed &= is_member == must_be_member
            return allowed

        return is_allowed
