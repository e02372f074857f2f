"""What the page needs to draw a model: names, and their places in each view."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dist_rte.geometry import Space
from dist_rte.inference.trained import TrainedModel
from dist_rte.report.projection import Projection, flatten, project
from dist_rte.report.sample import Sample

MOST_FACTORS = 16
MOST_RELATIONS = 2000
COLOURS = 7
_DIGITS = 4


def picture(trained: TrainedModel, sample: Sample) -> dict[str, Any]:
    graph, factors = trained.graph, trained.space.manifold.factors
    entities = trained.space.points(trained.parameters.entities(sample.ids)["embedding"].double())
    relations, points = _attraction_points(trained, entities.shape[1])
    groups = [role for role, _ in Counter(sample.roles[sample.roles >= 0].tolist()).most_common(COLOURS)]
    return {
        "names": graph.entity_names(sample.ids).to_pylist(),
        "sampled_triples": sample.triples if sample.triples < graph.triples else None,
        "groups": [(("head", "tail")[role % 2], graph.relation_names[role // 2]) for role in groups],
        "group_of": [groups.index(role) if role in groups else -1 for role in sample.roles.tolist()],
        "relations": relations,
        "relations_left_out": max(0, graph.relations - MOST_RELATIONS),
        "factors_left_out": max(0, len(_worth_a_view(factors)) - MOST_FACTORS),
        "views": _views(factors, entities, points),
    }


def _attraction_points(trained: TrainedModel, width: int) -> tuple[list[str], Tensor]:
    """Those of the largest relations first, each followed by its inverse's if it has one."""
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
    """Of very many factors, those in which the entities spread most."""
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
    """None, of a torus: its single circles show nothing."""
    return range(len(factors) if any(space.dim > 1 for space in factors) else 0)


def _view(title: str, projection: Projection, entities: Tensor, points: Tensor) -> dict[str, Any]:
    """Entities and then attraction points, as one flat list. A plane is scaled, so that rounding suits it."""
    places = projection.place(torch.cat([entities, points]))
    if projection.shape == "plane":
        places = places / (places[: len(entities)].norm(dim=-1).median().item() or 1)
    radii = places.norm(dim=-1)
    # What the first look takes in: all but stray entities, and attraction points that are not far beyond.
    reach = radii[: len(entities)].quantile(0.995)
    reach = torch.cat([reach[None], radii[len(entities) :].clamp_max(1.6 * reach)]).max().item()
    return {
        "title": title,
        "reach": reach or 1,
        "shape": projection.shape,
        "kept": projection.kept,
        "places": places.numpy().round(_DIGITS).ravel().tolist(),
    }
