"""The commands that hand out a trained model's parameters."""

import sys
from typing import Literal

from dist_rte.cli.flags import Json
from dist_rte.cli.imports import load_model
from dist_rte.cli.output import print_report
from dist_rte.errors import InputError


def embeddings(
    run: str,
    /,
    *names: str,
    coordinates: Literal["ambient", "poincare", "tangent"] = "ambient",
    json: Json = False,
) -> None:
    """Print the embeddings of some entities. Export writes all of them.

    Args:
        run: The run's folder.
        names: The entities. Put -- before a name that begins with a hyphen.
        coordinates: As for export.
    """
    if not names:
        raise InputError("give the name of an entity")
    model = load_model(run)

    import pyarrow as pa

    from dist_rte.cli.rows import print_rows
    from dist_rte.inference.tables import as_arrow

    vectors = as_arrow(model.embeddings(names, coordinates).numpy())
    print_rows([pa.table({"name": names, "embedding": vectors})], json)


def export(
    run: str,
    /,
    *,
    out: str,
    format: Literal["parquet", "numpy", "word2vec", "projector"] = "parquet",
    coordinates: Literal["ambient", "poincare", "tangent", "inner-product"] = "ambient",
    skip_unfit_names: bool = False,
    json: Json = False,
) -> None:
    """Write the embeddings for other programs: by default entities.parquet and relations.parquet.

    Args:
        run: The run's folder.
        out: The folder to write to.
        format: word2vec is its text form, and projector is TensorBoard's.
        coordinates: inner-product gives vectors whose greatest inner products are the nearest neighbours.
        skip_unfit_names: Leave out the entities whose names the format cannot hold, instead of stopping.
    """
    files = load_model(run).export(out, format, coordinates, skip_unfit_names=skip_unfit_names)
    print(*(f"Wrote {file}" for file in files), sep="\n", file=sys.stderr)
    if json:
        print_report({"files": files}, json)


COMMANDS = (embeddings, export)
