"""The commands that make and use runs."""

import sys
from typing import Any

from dist_rte.cli.flags import Json, with_flags
from dist_rte.cli.output import print_checkpoints, print_report, print_rows
from dist_rte.settings import EvaluationSettings, Settings


@with_flags(Settings)
def train(
    *,
    data: str | None = None,
    out: str | None = None,
    recipe: str | None = None,
    config: str | None = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Train a model, or resume a run, and evaluate it.

    Args:
        data: A folder with train, valid and test files, a file or glob to split, or a prepared folder.
            By default a generated family graph.
        out: The run's folder. By default a new one under runs/.
        recipe: Settings that ship with dist-rte, such as paper-wn11. Flags override them.
        config: A TOML file of settings. Flags override it.
    """
    from dist_rte.recipes import layered

    given = layered(recipe, config, flags)
    Settings.parse(given)  # a misspelling need not wait for torch

    from dist_rte.api import training
    from dist_rte.cli.progress import watching

    with watching() as watch:
        _, summary = training.train(data, out, given, watch)
    print_report(summary, json)


@with_flags(EvaluationSettings)
def evaluate(run: str, /, *, data: str | None = None, json: Json = False, **flags: Any) -> None:
    """Rank held-out triples among all entities, and classify them where they have labels.

    Args:
        run: The run's folder.
        data: Other data to take the triples from. By default the run's own.
    """
    from dist_rte.api.model import load

    print_report(load(run).evaluate(data, **flags), json)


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


def status(run: str, /, *, json: Json = False) -> None:
    """Show a run's progress and checkpoints, and verify them.

    Args:
        run: The run's folder.
    """
    from dist_rte.checkpoint.run import Run
    from dist_rte.inference.status import status as look
    from dist_rte.storage import Location

    report = look(Run(Location.of(run)))
    if json:
        print_report(report, json)
    else:
        print_report({name: value for name, value in report.items() if name != "checkpoints"}, json)
        print_checkpoints(report["checkpoints"])
