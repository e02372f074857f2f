"""What an export holds, whatever its format."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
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


class NamedRows(NamedTuple):
    """Some entities or relations for an export: their names, and an array for each parameter.

    An array is [names, width], or just [names] if the parameter is a single number and not a point.
    """

    names: pa.Array
    columns: dict[str, np.ndarray]


class ExportContents:
    """The names and parameters of a trained model, in the chosen coordinates, ready for any writer.

    `layout` has the entities' columns with no rows, and `facts` the metadata that describes the model.
    """

    def __init__(self, trained: TrainedModel, coordinates: Coordinates) -> None:
        self._trained, self._coordinates, self._unfit = trained, coordinates, ""
        model, settings = trained.model, trained.settings
        self._points = {block.name for block in model.blocks() if block.manifold is model.manifold}
        # Converting zero rows gives the columns, and refuses unusable coordinates before anything is written.
        no_rows = trained.parameters.entities(np.empty(0, np.int64))
        self.layout = self._entity_part(pa.array([], pa.string()), no_rows).columns
        self.entity_count = trained.graph.entities
        if untrained := len(trained.vocabulary.untrained_entities):
            logger.warning(
                "%s entities occur only in valid or test, so their rows are untrained", f"{untrained:,}"
            )
        self.facts = {
            "model": settings.model,
            "manifold": repr(model.manifold),
            "norm": settings.norm,
            "coordinates": coordinates,
            "parameters": trained.run.checkpoint(trained.checkpoint).parameters_digest,
        }

    def refuse_names(self, format: str, pattern: str, what: str, skip: bool) -> None:
        """Raise InputError if any entity's name matches `pattern`, or with `skip` leave those entities out.

        `what` describes the names that the `format` cannot hold, for the message.
        """
        count, example = 0, None
        for names in map(self._names, self._trained.parameters.pieces()):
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

    def entities(self) -> Iterator[NamedRows]:
        """Yield the entities in order of id, in non-empty pieces of bounded size."""
        parts = _one_ahead(self._read, self._trained.parameters.pieces())
        return (part for part in parts if len(part.names))

    def relations(self) -> NamedRows:
        """Return all relations. The parameters of a reciprocal relation are columns that begin `inverse_`."""
        trained, model = self._trained, self._trained.model
        first_rows = np.arange(trained.graph.relations) * model.directions
        rows = trained.parameters.relations(first_rows)
        for block in model.blocks():
            if block.scope == "relation" and model.directions == 2:
                rows[_INVERSE + block.name] = trained.parameters.rows(block, first_rows + 1)
        if self._coordinates in ("poincare", "tangent"):
            points = [name for name in rows if name.removeprefix(_INVERSE) in self._points]
            rows |= {name: in_chart(model.manifold, rows[name], self._coordinates) for name in points}
        return self._part(pa.array(trained.graph.relation_names, pa.string()), rows)

    def _names(self, ids: range) -> pa.Array:
        """Return the names of a range of entities."""
        return self._trained.graph.entity_names(np.arange(ids.start, ids.stop))

    def _read(self, ids: range) -> NamedRows:
        """Return a range of entities, without those whose names are being left out."""
        part = self._entity_part(self._names(ids), self._trained.parameters.piece(ids))
        if not self._unfit:
            return part
        is_fit = ~pc.match_substring_regex(part.names, self._unfit).to_numpy(zero_copy_only=False)
        return NamedRows(
            part.names.filter(is_fit), {name: rows[is_fit] for name, rows in part.columns.items()}
        )

    def _entity_part(self, names: pa.Array, rows: Rows) -> NamedRows:
        """Return entities' parameters as columns, with their embeddings in the chosen coordinates."""
        return self._part(
            names, {**rows, **self._trained.space.convert(rows["embedding"], self._coordinates)}
        )

    def _part(self, names: pa.Array, rows: Rows) -> NamedRows:
        """Return parameters as NumPy columns, in which one that is a single number loses its last axis."""
        vectors = self._points | {"embedding", "query"}
        columns = {name: values.numpy() for name, values in rows.items()}
        scalars = [
            name for name in rows if rows[name].shape[1] == 1 and name.removeprefix(_INVERSE) not in vectors
        ]
        return NamedRows(names, columns | {name: columns[name][:, 0] for name in scalars})


def _one_ahead(read: Callable[[range], NamedRows], pieces: list[range]) -> Iterator[NamedRows]:
    """Yield `read` of each piece, while a thread already reads and verifies the next."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(read, pieces[0])
        for piece in pieces[1:]:
            ready, coming = coming.result(), reader.submit(read, piece)
            yield ready
        yield coming.result()
