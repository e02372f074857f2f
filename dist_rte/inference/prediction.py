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
from dist_rte.evaluation.classification import exact_scores
from dist_rte.executor import Executor
from dist_rte.inference.answers import Answers, IdSets, best_of
from dist_rte.inference.columns import Names, as_column
from dist_rte.inference.known import Known
from dist_rte.inference.measures import Implausibility, rows_at
from dist_rte.inference.parameters import Parameters
from dist_rte.inference.search import Search
from dist_rte.inference.vocabulary import Vocabulary
from dist_rte.models import HEAD, TAIL, Model
from dist_rte.scoring.known import role_of

_NUMBERS_AT_ONCE = 1 << 19


@dataclass
class Wanted:
    """Which answers a query gets."""

    top: int = 10
    known: bool = False
    type_constrained: bool = False
    candidates: Names | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.top, int | np.integer) or self.top < 1:
            raise InputError(f"top must be a whole number of at least 1, not {self.top!r}")
        if self.candidates is not None:
            self.candidates = as_column(self.candidates)  # an iterator could be read only once

    def candidate_ids(self, find: Callable[[pa.Array], np.ndarray]) -> np.ndarray | None:
        """Ascending, or None if the answers are not restricted."""
        return None if self.candidates is None else np.unique(find(self.candidates))


class _Queries(NamedTuple):
    triples: np.ndarray  # [n, 3], with 0 in the blank
    blanks: np.ndarray  # the column of each one's blank


class Predictor:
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
        self._known, self._measure = Known(graph), Implausibility(model, parameters, graph.relations)

    def __call__(self, queries: pa.Table, wanted: Wanted, first_query: int = 0) -> pa.Table:
        """In each row of `queries`, one of head, relation and tail is null or empty."""
        (triples, blanks), parts = self._ids(queries, first_query), []
        for answer, is_of_kind in ((self._entities, blanks != 1), (self._relations, blanks == 1)):
            if len(places := np.flatnonzero(is_of_kind)):
                found = best_of(answer(_Queries(triples[places], blanks[places]), wanted), wanted.top)
                parts.append(found._replace(queries=places[found.queries]))
        best = best_of(parts, wanted.top).gathered(self._parameters.group, wanted.top)

        blanks, columns = blanks[best.queries], {}
        for column, role in enumerate(NAME_COLUMNS):
            ids = best.ids[blanks == column]
            names = (
                pa.array(self._graph.relation_names).take(ids)
                if column == 1
                else self._graph.entity_names(ids)
            )
            places = best.queries.copy()
            places[blanks == column] = len(queries) + np.arange(len(ids))
            columns[role] = pa.chunked_array([*queries[role].chunks, names], pa.string()).take(places)
        return pa.table(
            columns | {"score": -best.values, "query": first_query + best.queries, "rank": best.ranks}
        )

    def _ids(self, queries: pa.Table, first_query: int) -> _Queries:
        is_given = np.stack(
            [pc.binary_length(queries[role]).fill_null(0).to_numpy() > 0 for role in NAME_COLUMNS], 1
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
        for column, role in enumerate(NAME_COLUMNS):
            find = self._vocabulary.relation_ids if role == "relation" else self._vocabulary.entity_ids
            if (rows := is_given[:, column]).any():
                triples[rows, column] = find(queries[role].filter(rows))
        return _Queries(triples, is_given.argmin(1))

    def _entities(self, queries: _Queries, wanted: Wanted) -> Iterator[Answers]:
        sides = queries.blanks // 2
        roles = role_of(queries.triples[:, 1], sides)
        anchors = np.where(sides == TAIL, queries.triples[:, 0], queries.triples[:, 2])
        # Under a short relation an entity is nearest to itself, but most relations never hold of that pair.
        is_irreflexive = ~self._known.has_self_loops[queries.triples[:, 1]]
        keys, answers = [(roles << 32 | anchors)[is_irreflexive]], [anchors[is_irreflexive]]
        for side in () if wanted.known else np.unique(sides).tolist():
            triples = self._known.triples_with(anchors[sides == side], 1 - side)
            keys.append(role_of(triples[:, 1], side) << 32 | triples[:, 2 - 2 * side])
            answers.append(triples[:, 2 * side])
        left_out = IdSets(roles << 32 | anchors, np.concatenate(keys), np.concatenate(answers))
        listed = wanted.candidate_ids(self._vocabulary.entity_ids)
        types = self._known.types(roles) if wanted.type_constrained else None

        @cache
        def candidates(role: int) -> np.ndarray | None:
            if types is None:
                return listed
            return types[role] if listed is None else np.intersect1d(types[role], listed, assume_unique=True)

        rows, untrained = self._parameters.entities(anchors), self._vocabulary.untrained_entities
        search = Search(self._measure, roles, rows, left_out, untrained, candidates, wanted.top)
        yield search.over(self._parameters, self._executor)

    def _relations(self, queries: _Queries, wanted: Wanted) -> Iterator[Answers]:
        """Relations are few enough to score all of them exactly. The workers divide the queries."""
        parameters, group, (heads, _, tails) = self._parameters, self._parameters.group, queries.triples.T
        listed = wanted.candidate_ids(self._vocabulary.relation_ids)
        ids = self._vocabulary.trained_relations if listed is None else listed
        ends, is_allowed = (
            [parameters.entities(heads), parameters.entities(tails)],
            self._allowing(heads, tails, wanted),
        )
        at_once = max(1, _NUMBERS_AT_ONCE // sum(block.manifold.width for block in self._model.blocks()))
        ours, step = np.arange(group.rank, len(heads), group.size), max(1, at_once // max(1, len(ids)))
        for places in (ours[start : start + step] for start in range(0, len(ours), step)):
            (head, tail), allowed = (rows_at(rows, places[:, None]) for rows in ends), is_allowed(places)
            for some in (ids[start : start + at_once] for start in range(0, len(ids), at_once)):
                scores = exact_scores(self._model, head, some, tail, parameters.relations)
                yield Answers.of(places, some, np.where(allowed[:, some], -scores, np.inf), wanted.top)

    def _allowing(
        self, heads: np.ndarray, tails: np.ndarray, wanted: Wanted
    ) -> Callable[[np.ndarray], np.ndarray]:
        """For some of the queries, which relations may answer each: [queries, relations]."""
        relations, rules = self._graph.relations, []
        if not wanted.known:
            h, r, t = self._known.triples_with(heads, HEAD).T
            rules.append((IdSets(heads << 32 | tails, h << 32 | t, r), False))
        for side, entities in ((HEAD, heads), (TAIL, tails)) if wanted.type_constrained else ():
            seen = np.unique(self._known.triples_with(entities, side)[:, [2 * side, 1]], axis=0)
            rules.append((IdSets(entities, *seen.T), True))

        def is_allowed(places: np.ndarray) -> np.ndarray:
            allowed = np.ones((len(places), relations), bool)
            for sets, must_be_member in rules:
                is_member = np.zeros_like(allowed)
                is_member[sets.within(places, range(relations))] = True
                allowed &= is_member == must_be_member
            return allowed

        return is_allowed
