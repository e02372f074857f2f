"""Initialise rows from an old run: known names keep their values, and new entities start near neighbours.

Each worker looks up the names of its own entities, a few at a time, and reads only the checkpoint files that
hold them.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from dist_rte.checkpoint.shards import read_file
from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import InputError
from dist_rte.formulas.optimizers import OPTIMIZERS
from dist_rte.models import Block, Model
from dist_rte.models.biases import BIAS
from dist_rte.models.model import FROZEN_FLAGS
from dist_rte.parameter_server.shard import Shard
from dist_rte.scoring.names import find_relations
from dist_rte.training.smoothing import edge_batches, move_towards_neighbours
from dist_rte.training.warm_start.origin import Origin

_NAMES_AT_ONCE = 1 << 17
# New entities that are more hops than this from any known entity keep their random initial values.
_MOST_HOPS = 3
# A new entity moves this far from its random start to its neighbours. Stopping short of them keeps entities
# with the same neighbours distinct.
_SHARE_OF_WAY = 0.95


def grow(
    shard: Shard, model: Model, graph: PreparedGraph, origin: Origin, log: Callable[[str], None]
) -> None:
    """Overwrite a freshly initialised shard with the old run's rows, matched by entity and relation name.

    New entities are moved towards their neighbours in the graph, and get the mean bias. This is a collective,
    which all workers call together.
    """
    old = origin.run.graph()
    relations = find_relations(old, pa.array(graph.relation_names, pa.string()))
    entities = _old_entities(shard.owned, graph, old)
    # The old values of these names are random, so they must be neither copied nor frozen.
    entities[np.isin(entities, origin.newly_trained_entities)] = -1
    relations = np.where(np.isin(relations, origin.newly_trained_relations), -1, relations)
    # For each of our rows, the old run's row of the same name: negative if there is none.
    sources = {
        "entity": entities,
        "relation": (relations[:, None] * model.directions + np.arange(model.directions)).ravel(),
        "global": np.zeros(1, np.int64),
    }
    is_known = sources["entity"] >= 0
    known, known_relations = sum(shard.group.all_gather(int(is_known.sum()))), int(np.sum(relations >= 0))
    if not known and not known_relations:
        raise InputError(f"the data shares no entity and no relation with {origin.run.location}")
    for block in shard.trained_blocks:
        _copy(shard, block, sources[block.scope], origin)
    for scope, name in FROZEN_FLAGS.items():
        if name in shard.tables:
            shard.tables[name].numpy()[: len(sources[scope]), 0] = sources[scope] >= 0
    if model.settings.biases and known:
        biases = shard.values(BIAS).numpy()[:, 0]
        biases[~is_known] = sum(shard.group.all_gather(float(biases[is_known].sum(dtype=np.float64)))) / known
    placed = _place_new(shard, graph, is_known) if known < graph.entities else 0
    log(
        f"Growing from {origin.run.location}: "
        f"{known:,} entities and {known_relations:,} relations are known; "
        f"{graph.entities - known:,} entities and {graph.relations - known_relations:,} relations are new, "
        f"and {placed:,} of those entities start near their neighbours"
    )
    lost = (
        old.entities - known - len(origin.newly_trained_entities),
        old.relations - known_relations - len(origin.newly_trained_relations),
    )
    if lost != (0, 0):
        log(f"Leaving out {lost[0]:,} entities and {lost[1]:,} relations of the old run that the data lacks")


def _old_entities(ids: range, graph: PreparedGraph, old: PreparedGraph) -> np.ndarray:
    """Return the id in the graph `old` of each of these entities of `graph`, or a negative id if new."""
    found = np.empty(len(ids), np.int32)
    for start in range(0, len(ids), _NAMES_AT_ONCE):
        part = ids[start : start + _NAMES_AT_ONCE]
        found[start : start + len(part)] = old.entity_ids(
            graph.entity_names(np.arange(part.start, part.stop))
        )
    return found


def _copy(shard: Shard, block: Block, sources: np.ndarray, origin: Origin) -> None:
    """Copy the old checkpoint's row `sources[i]` into the block's row i, wherever that is not negative.

    If both runs have the same optimizer, its state is copied too, which keeps the first steps small.
    """
    checkpoint, width = origin.run.checkpoint(origin.checkpoint), block.manifold.width
    has_state = OPTIMIZERS[checkpoint.job.parsed_settings().optimizer] == shard.optimizer
    mismatch = f"{origin.run.location} and this release's model differ in the block {block.name}"
    if not (files := [file for file in checkpoint.shards if file.block == block.name]):
        raise InputError(mismatch)
    table, order = shard.rows(block).numpy(), np.argsort(sources, kind="stable")
    ascending = sources[order]
    for file in files:
        if len(rows := order[slice(*np.searchsorted(ascending, [file.start, file.stop]))]):
            stored = read_file(origin.folder, file)
            if stored["values"].shape[1] != width:
                raise InputError(mismatch)
            table[rows, :width] = stored["values"][sources[rows] - file.start]
            if has_state:
                table[rows, width:] = stored["state"][sources[rows] - file.start]


def _place_new(shard: Shard, graph: PreparedGraph, is_known: np.ndarray) -> int:
    """Move new entities near their neighbours, and return how many were moved, on all workers together.

    The neighbours of known entities move first, then their neighbours, and so on for `_MOST_HOPS` hops.
    """
    is_placed, total = is_known.copy(), 0
    for _ in range(_MOST_HOPS):
        edges = edge_batches(shard, graph, ~is_placed)
        moved = move_towards_neighbours(shard, edges, ~is_placed, is_placed, _SHARE_OF_WAY)
        is_placed[moved] = True
        count, waiting = shard.group.sum(np.array([len(moved), np.sum(~is_placed)])).tolist()
        total += count
        if not count or not waiting:
            break
    return total
