"""From users' names to a run's ids."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import InputError
from dist_rte.evaluation.close_names import close_entities, closest


def find_relations(graph: PreparedGraph, names: pa.Array) -> np.ndarray:
    """-1 where a name is unknown."""
    return pc.index_in(names, pa.array(graph.relation_names, pa.string())).fill_null(-1).to_numpy()


def entity_ids(graph: PreparedGraph, names: pa.Array) -> np.ndarray:
    return _all_known(graph.entity_ids(names), names, "entity", partial(close_entities, graph))


def relation_ids(graph: PreparedGraph, names: pa.Array) -> np.ndarray:
    ids = find_relations(graph, names)
    return _all_known(ids, names, "relation", partial(closest, graph.relation_names))


def triple_ids(graph: PreparedGraph, triples: pa.Table) -> np.ndarray:
    """[n, head relation tail] from the columns of those names."""
    ends = entity_ids(graph, pa.chunked_array(triples["head"].chunks + triples["tail"].chunks, pa.string()))
    heads, tails = np.split(ends, 2)
    return np.stack([heads, relation_ids(graph, triples["relation"]), tails], 1).astype(np.int32)


def _all_known(
    ids: np.ndarray, names: pa.Array, kind: str, close_to: Callable[[str], list[str]]
) -> np.ndarray:
    if (ids >= 0).all():
        return ids.astype(np.int64)
    unknown = pc.unique(names.filter(ids < 0))
    name = unknown[0].as_py()
    message = f"the run knows no {kind} named {name!r}"
    if len(unknown) > 1:
        message += f", nor at least {len(unknown) - 1:,} more of those given"
    if name and (close := close_to(name)):
        message += f" (did you mean {' or '.join(map(repr, close))}?)"
    raise InputError(message)
