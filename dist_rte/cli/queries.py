"""The commands that put a trained model to work."""

import sys

from dist_rte.cli.output import print_rows


def score(run: str, triples: str, /) -> None:
    """Print each triple with its score, as TSV. Higher is more likely.

    Args:
        run: The run's folder.
        triples: A TSV or Parquet file of triples.
    """
    from dist_rte.api.model import load
    from dist_rte.data.reading import read_triples
    from dist_rte.storage import Location

    model = load(run)
    print_rows(
        table.append_column("score", [model.score(*table.columns)])
        for table in read_triples(Location.of(triples))
    )


def predict(
    run: str,
    /,
    *,
    relation: str,
    head: str | None = None,
    tail: str | None = None,
    top: int = 10,
    known: bool = False,
) -> None:
    """Print the likeliest tails for a head, or heads for a tail, as TSV.

    Args:
        run: The run's folder.
        relation: The relation's name.
        head: The head, whose tails are wanted.
        tail: The tail, whose heads are wanted.
        top: How many to print.
        known: Include triples that are in the data.
    """
    from dist_rte.api.model import load

    print_rows([load(run).predict(relation=relation, head=head, tail=tail, top=top, known=known)])


def export(run: str, /, *, out: str) -> None:
    """Write the embeddings to entities.parquet and relations.parquet.

    Args:
        run: The run's folder.
        out: The folder to write to.
    """
    from dist_rte.api.model import load
    from dist_rte.api.outputs import output_location
    from dist_rte.inference.export import export as write

    for file in write(load(run), output_location(out)):
        print(f"Wrote {file}", file=sys.stderr)


COMMANDS = (score, predict, export)
