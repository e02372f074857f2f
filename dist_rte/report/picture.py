"""The data for a report's picture of a model: which entities it shows, and where they lie in each view."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dist_rte.data.prepared import PreparedGraph
from dist_rte.geometry import Space
from dist_rte.inference.trained import TrainedModel
from dist_rte.report.projection import Projection, flatten, project
from dist_rte.scoring.arrays import role_of, split_roles
from dist_rte.triples import Side, as_records

MOST_FACTORS = 16
MOST_RELATIONS = 2000
COLOURS = 7
_DIGITS = 4
# The triples are sorted by partition, so a sample of them needs many short spans.
_SPANS, _SPAN_TRIPLES = 512, 2048


class EntitySample(NamedTuple):
    """The entities that a picture shows, each with the relation and side that decide its colour."""

    ids: np.ndarray  # the best connected first
    roles: np.ndarray  # each one's commonest relation and side (see `role_of`), or -1 if it was not seen
    triples: int  # how many training triples were read


def best_connected(graph: PreparedGraph, most: int, also: np.ndarray) -> EntitySample:
    """Return the `most` entities with the highest degree in a sample of train, and those of `also` too."""
    triples = as_records(_some_triples(graph))
    ends = np.concatenate([triples[side.field] for side in Side])
    roles = np.concatenate([role_of(triples["relation"], side) for side in Side])
    seen, degrees = np.unique(ends, return_counts=True)
    unseen = np.setdiff1d(np.arange(min(most, graph.entities)), seen, assume_unique=True)
    ids = np.concatenate([seen[np.argsort(-degrees, kind="stable")], unseen])[:most]
    ids = np.concatenate([ids, np.setdiff1d(also, ids)]).astype(np.int64)

    is_shown, role_count = np.isin(ends, ids), len(Side) * graph.relations
    pairs, counts = np.unique(ends[is_shown] * np.int64(role_count) + roles[is_shown], return_counts=True)
    entities, roles = np.divmod(pairs[np.argsort(counts, kind="stable")], role_count)
    commonest = dict(zip(entities.tolist(), roles.tolist(), strict=True))
    return EntitySample(ids, np.array([commonest.get(entity, -1) for entity in ids.tolist()]), len(triples))


def _some_triples(graph: PreparedGraph) -> np.ndarray:
    """Return all of train if it is small, and otherwise a seeded sample of about a million triples."""
    if graph.triples <= _SPANS * _SPAN_TRIPLES:
        return graph.read_train(np.array([[0, graph.triples]]))
    spans = np.random.default_rng(0).choice(graph.triples // _SPAN_TRIPLES, _SPANS, replace=False)
    return graph.read_train((np.sort(spans)[:, None] + [0, 1]) * _SPAN_TRIPLES)


def picture(trained: TrainedModel, sample: EntitySample) -> dict[str, Any]:
    """Return what the page's script needs to draw the sampled entities: names, colour groups and views."""
    graph, factors = trained.graph, trained.space.manifold.factors
    entities = trained.space.points(trained.parameters.entities(sample.ids)["embedding"].double())
    relations, points = _attraction_points(trained, entities.shape[1])
    groups = [role for role, _ in Counter(sample.roles[sample.roles >= 0].tolist()).most_common(COLOURS)]
    return {
        "names": graph.entity_names(sample.ids).to_pylist(),
        "sampled_triples": sample.triples if sample.triples < graph.triples else None,
        "groups": [
            (Side(side).field, graph.relation_names[relation])
            for relation, side in zip(*split_roles(np.array(groups, int)), strict=True)
        ],
        "group_of": [groups.index(role) if role in groups else -1 for role in sample.roles.tolist()],
        "relations": relations,
        "relations_left_out": max(0, graph.relations - MOST_RELATIONS),
        "factors_left_out": max(0, len(_worth_a_view(factors)) - MOST_FACTORS),
        "views": _views(factors, entities, points),
    }


def _attraction_points(trained: TrainedModel, width: int) -> tuple[list[str], Tensor]:
    """Return the names and the attraction points, [points, width], of the relations with most triples.

    An attraction point is where a relation of Riemannian TransE moves entities to. Each is followed by its
    inverse's, if it has one. Other models have none, and give empty results.
    """
    model, graph = trained.model, trained.graph
    blocks = {(block.name, block.scope, block.manifold.width) for block in model.blocks()}
    if ("point", "relation", width) not in blocks:
        return [], torch.empty(0, width, dtype=torch.float64)
    largest = np.argsort(-graph.relation_counts.triples.astype(np.int64), kind="stable")[:MOST_RELATIONS]
    rows = (largest[:, None] * model.directions + np.arange(model.directions)).ravel()
    suffixes = ("", " (inverse)")[: model.directions]
    names = [graph.relation_names[relation] + suffix for relation in largest for suffix in suffixes]
    return names, trained.parameters.relations(rows)["point"].double()


def _views(factors: tuple[Space, ...], entities: Tensor, points: Tensor) -> list[dict[str, Any]]:
    """Return a view of each factor of the manifold and, for a product, one of all factors on a plane.

    Of more than `MOST_FACTORS` factors, only those in which the entities spread most get a view.
    """
    widths = [space.width for space in factors]
    parts = list(zip(entities.split(widths, -1), points.split(widths, -1), strict=True))
    projections = [project(space, own) for space, (own, _) in zip(factors, parts, strict=True)]
    signatures = [f"{space.letter}{space.dim}" for space in factors]
    if len(factors) == 1:
        return [_view(signatures[0], projections[0], entities, points)]
    widest = sorted(_worth_a_view(factors), key=lambda index: -projections[index].spread)[:MOST_FACTORS]
    return [
        *(
            _view(f"Factor {index + 1}: {signatures[index]}", projections[index], *parts[index])
            for index in sorted(widest)
        ),
        _view("All factors, flattened", flatten(factors, entities), entities, points),
    ]


def _worth_a_view(factors: tuple[Space, ...]) -> range:
    """Return the indices of the factors to draw: all of them, or none if each has only one dimension."""
    return range(len(factors) if any(space.dim > 1 for space in factors) else 0)


def _view(title: str, projection: Projection, entities: Tensor, points: Tensor) -> dict[str, Any]:
    """Return one view for the page, whose `places` lists the entities' and then the points' coordinates.

    A plane is scaled to a median radius of 1, so that rounding to a few decimals loses nothing visible.
    """
    places = projection.place(torch.cat([entities, points]))
    if projection.shape == "plane":
        places = places / (places[: len(entities)].norm(dim=-1).median().item() or 1)
    radii = places.norm(dim=-1)
    # The radius that the page shows at first: all but outlying entities, and attraction points near them.
    reach = radii[: len(entities)].quantile(0.995)
    reach = torch.cat([reach[None], radii[len(entities) :].clamp_max(1.6 * reach)]).max().item()
    return {
        "title": title,
        "reach": reach or 1,
        "shape": projection.shape,
        "kept": projection.kept,
        "places": places.numpy().round(_DIGITS).ravel().tolist(),
    }
