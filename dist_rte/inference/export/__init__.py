"""Write a model's parameters by name, a shard at a time, in a format that other programs read."""

from typing import Literal, TypeAlias

from dist_rte.errors import InputError
from dist_rte.inference.coordinates import Coordinates
from dist_rte.inference.export import formats
from dist_rte.inference.export.contents import ExportContents
from dist_rte.inference.export.files import exporting
from dist_rte.inference.trained import TrainedModel
from dist_rte.storage import Location

Format: TypeAlias = Literal["parquet", "numpy", "word2vec", "projector"]

_WRITERS = {
    "parquet": formats.write_parquet,
    "numpy": formats.write_numpy,
    "word2vec": formats.write_word2vec,
    "projector": formats.write_projector,
}


def export(
    trained: TrainedModel,
    out: Location,
    format: Format = "parquet",
    coordinates: Coordinates = "ambient",
    skip_unfit_names: bool = False,
) -> list[Location]:
    """Write the model to the folder `out`, in place of any earlier export, and return the files."""
    if format not in _WRITERS:
        raise InputError(f"unknown format {format!r}: use {', '.join(_WRITERS)}")
    if format == "projector" and coordinates == "inner-product":
        raise InputError("the projector has no use for inner-product coordinates: try tangent or poincare")
    contents = ExportContents(trained, coordinates)
    if format in formats.UNFIT_NAMES:
        contents.refuse_names(format, *formats.UNFIT_NAMES[format], skip=skip_unfit_names)
    with exporting(out, format, contents.facts) as files:
        _WRITERS[format](contents, files)
    return files.written
