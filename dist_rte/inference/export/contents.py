"""What an export holds, whatever its format."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_rte.errors import InputError
from dist_rte.inference.coordinates import Coordinates, in_chart
from dist_rte.inference.trained import TrainedModel
from dist_rte.models import Rows

logger = logging.getLogger(__name__)

_INVERSE = "inverse_"


class Part(NamedTuple):
    """A point of the model's manifold is a row of coordinates. Any other single number stands alone."""

    names: pa.Array
    columns: dict[str, np.ndarray]


class Contents:
    def __init__(self, trained: TrainedModel, coordinates: Coordinates) -> None:
        self._trained, self._coordinates, self._unfit = trained, coordinates, ""
        model, settings = trained.model, trained.settings
        self._points = {block.name for block in model.blocks() if block.manifold is model.manifold}
        # Of no entity, so that coordinates which do not exist are refused before anything is written.
        self.layout = self._entity_part(np.empty(0, np.int64), pa.array([], pa.string())).columns
        self.entity_count = trained.graph.entities
        self.facts = {
            "model": settings.model,
            "manifold": repr(model.manifold),
            "norm": settings.norm,
            "coordinates": coordinates,
        }

    def refuse_names(self, format: str, pattern: str, what: str, skip: bool) -> None:
        """Those that match `pattern` are an error, or are left out."""
        count, example = 0, None
        for _, names in self._names():
            unfit = names.filter(pc.match_substring_regex(names, pattern))
            count, example = count + len(unfit), example or (unfit[0].as_py() if len(unfit) else None)
        if not count:
            return
        cause = f"{format} cannot hold {what}, and the run has {count:,}, such as {example!r}"
        if not skip or count == self.entity_count:
            advice = "" if count == self.entity_count else ", or leave them out with --skip-unfit-names"
            raise InputError(f"{cause}: use the format parquet or numpy{advice}")
        logger.warning("%s: they are left out", cause)
        self._unfit, self.entity_count = pattern, self.entity_count - count

    def entities(self) -> Iterator[Part]:
        for ids, names in self._names():
            if self._unfit:
                is_fit = ~pc.match_substring_regex(names, self._unfit).to_numpy(zero_copy_only=False)
                ids, names = ids[is_fit], names.filter(is_fit)
            if len(ids):
                yield self._entity_part(ids, names)

    def relations(self) -> Part:
        trained, model = self._trained, self._trained.model
        first_rows = np.arange(trained.graph.relations) * model.directions
        rows = trained.parameters.relations(first_rows)
        for block in model.blocks():
            if block.scope == "relation" and model.directions == 2:
                rows[_INVERSE + block.name] = trained.parameters.rows(block, first_rows + 1)
        if self._coordinates in ("poincare", "tangent"):
            points = [name for name in rows if name.removeprefix(_INVERSE) in self._points]
            rows |= {name: in_chart(model.manifold, rows[name], self._coordinates) for name in points}
        return self._part(trained.relations, rows)

    def _names(self) -> Iterator[tuple[np.ndarray, pa.Array]]:
        graph = self._trained.graph
        return ((ids, graph.entity_names(ids)) for ids in self._trained.parameters.entity_ranges())

    def _entity_part(self, ids: np.ndarray, names: pa.Array) -> Part:
        return self._part(names, self._trained.vectors(ids, self._coordinates))

    def _part(self, names: pa.Array, rows: Rows) -> Part:
        vectors = self._points | {"embedding", "query"}
        columns = {name: values.numpy() for name, values in rows.items()}
        scalars = [
            name for name in rows if rows[name].shape[1] == 1 and name.removeprefix(_INVERSE) not in vectors
        ]
        return Part(names, columns | {name: columns[name][:, 0] for name in scalars})
