"""From users' names to a run's ids."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.data.prepared import PreparedGraph
from dist_rte.errors import InputError


def find_relations(graph: PreparedGraph, names: pa.Array) -> np.ndarray:
    """-1 where a name is unknown."""
    return pc.index_in(names, pa.array(graph.relation_names, pa.string())).fill_null(-1).to_numpy()


def entity_ids(graph: PreparedGraph, names: pa.Array) -> np.ndarray:
    return _all_known(graph.entity_ids(names), names, "entity")


def relation_ids(graph: PreparedGraph, names: pa.Array) -> np.ndarray:
    return _all_known(find_relations(graph, names), names, "relation")


def triple_ids(graph: PreparedGraph, triples: pa.Table) -> np.ndarray:
    """[n, head relation tail] from the columns of those names."""
    ends = entity_ids(graph, pa.chunked_array(triples["head"].chunks + triples["tail"].chunks, pa.string()))
    heads, tails = np.split(ends, 2)
    return np.stack([heads, relation_ids(graph, triples["relation"]), tails], 1).astype(np.int32)


def _all_known(ids: np.ndarray, names: pa.Array, kind: str) -> np.ndarray:
    if (ids < 0).any():
        raise InputError(f"the run knows no {kind} named {names[int((ids < 0).argmax())].as_py()!r}")
    return ids.astype(np.int64)
