"""Compute the statistics of a graph's training triples that `dist-rte inspect` shows."""

from typing import Any

import numpy as np

from dist_rte.data.prepared import PreparedGraph
from dist_rte.data.structure import count_mirrored, is_hierarchical, mapping_classes, triples_by_side
from dist_rte.triples import RELATION_COLUMN
from dist_rte.tuning.curvature import estimate_curvature
from dist_rte.tuning.recognition import recognise_hierarchy
from dist_rte.tuning.sample import sample_triples

# Each relation's curvature takes milliseconds, however few triples it has.
_MOST_CURVED_RELATIONS = 500


def inspect(graph: PreparedGraph, most_triples: int, seed: int) -> dict[str, Any]:
    """Return a graph's counts, degrees, curvature and any hierarchy, and the statistics of each relation.

    If it has more than `most_triples` triples, degrees, symmetry, hierarchy and curvature come from samples.
    """
    # Ids follow the hashes of names, so whole partitions are a fair sample of the entities.
    count = min(graph.partitions, -(-graph.partitions * most_triples // graph.triples))
    partitions = np.sort(np.random.default_rng(seed).choice(graph.partitions, count, replace=False))
    degrees, symmetry = _survey(graph, partitions)
    triples = sample_triples(graph, most_triples, seed)
    curvature = estimate_curvature(triples, seed)
    median, ninetieth, ninety_ninth, most = np.percentile(degrees, [50, 90, 99, 100], method="lower").tolist()
    return {
        **graph.counts,
        **{f"{split}_triples": graph.manifest.rows(split) for split in ("valid", "test")},
        "degrees": {
            "mean": 2 * graph.triples / graph.entities,
            "median": median,
            "percentile_90": ninetieth,
            "percentile_99": ninety_ninth,
            "most": most,
            "isolated_share": float(np.mean(degrees == 0)),
            "leaf_share": float(np.mean(degrees == 1)),
        },
        "curvature": curvature and curvature._asdict(),
        "sampled": {"entities": len(degrees), "triples": len(triples)}
        if graph.triples > most_triples
        else None,
        "hierarchy": _hierarchy(graph),
        "by_relation": _by_relation(graph, symmetry, _curvatures(triples, graph.relations, seed)),
    }


def _hierarchy(graph: PreparedGraph) -> dict[str, Any] | None:
    """Return the figures of the hierarchy in a graph and the settings that train it, or None."""
    found = recognise_hierarchy(graph, with_held_out=not graph.manifest.hierarchy)
    if found is None:
        return None
    structure, outline = found.structure, found.outline
    return {
        "is_a": ",".join(found.relations),
        "entities": outline.members,
        "direct_edges": len(structure.parents),
        "pairs": structure.pairs,
        "roots": outline.roots,
        "leaves": outline.leaves,
        "depth": int(structure.depths.max()),
        "several_parents_share": np.count_nonzero(np.diff(structure.parent_starts) > 1) / outline.members,
        "closed": len(structure.parents) < structure.pairs <= outline.edges,
        "settings": found.settings,
    }


def _survey(graph: PreparedGraph, partitions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the degrees of the entities in these partitions, and each relation's symmetry.

    Symmetry is the share of a relation's triples whose reverse is a triple too. It is NaN for a relation that
    these partitions lack.
    """
    degrees, (mirrored, seen) = [], np.zeros((2, graph.relations), np.int64)
    firsts = partitions * graph.partition_size
    for first, (outgoing, incoming) in zip(firsts, triples_by_side(graph, partitions), strict=True):
        # Rows are (entity, relation, neighbour), where the entity is in this partition.
        ends = np.concatenate([outgoing[:, 0], incoming[:, 0]]) - first
        degrees.append(np.bincount(ends, minlength=min(graph.partition_size, graph.entities - first)))
        mirrored += count_mirrored(outgoing, incoming, graph.relations)
        seen += np.bincount(outgoing[:, RELATION_COLUMN], minlength=graph.relations)
    return np.concatenate(degrees), mirrored / np.where(seen, seen, np.nan)


def _curvatures(triples: np.ndarray, relations: int, seed: int) -> np.ndarray:
    """Return the mean curvature of each relation's own graph, or None where it is not estimated."""
    sizes, found = np.bincount(triples[:, RELATION_COLUMN], minlength=relations), np.full(relations, None)
    by_relation = np.split(triples[np.argsort(triples[:, RELATION_COLUMN], kind="stable")], np.cumsum(sizes))
    for relation in np.argsort(-sizes, kind="stable")[:_MOST_CURVED_RELATIONS]:
        curvature = estimate_curvature(by_relation[relation], seed)
        found[relation] = curvature and curvature.mean
    return found


def _by_relation(graph: PreparedGraph, symmetry: np.ndarray, curvatures: np.ndarray) -> dict[str, Any]:
    """Return each relation's statistics under its name, with the most common relation first."""
    counts, is_unseen = graph.relation_counts, np.isnan(symmetry)
    columns = {
        "triples": counts.triples,
        "mapping": np.where(counts.triples, mapping_classes(graph), np.array(None)),
        "tails_per_head": counts.triples / np.maximum(1, counts.heads),
        "heads_per_tail": counts.triples / np.maximum(1, counts.tails),
        "symmetry": np.where(is_unseen, np.array(None), symmetry),
        "hierarchical": np.where(is_unseen, np.array(None), is_hierarchical(counts, symmetry)),
        "curvature": curvatures,
    }
    return {
        graph.relation_names[relation]: {name: values.item(relation) for name, values in columns.items()}
        for relation in np.argsort(-counts.triples, kind="stable")
    }
