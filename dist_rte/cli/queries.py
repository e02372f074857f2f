"""The commands that ask a trained model questions."""

import sys
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from dist_rte.cli.flags import Json, with_flags
from dist_rte.cli.imports import load_model
from dist_rte.cli.output import print_report
from dist_rte.errors import InputError
from dist_rte.settings import ReadingSettings

if TYPE_CHECKING:
    import pyarrow as pa

    from dist_rte.api.model import Embedding
    from dist_rte.inference.batch import FileQueries

Out = Annotated[
    str | None, Parameter(help="A Parquet file to write the answers to, instead of printing them.")
]
Workers = Annotated[
    int | None,
    Parameter(
        help="With --out, Ray actors that share the entities. "
        "By default one, or in a Ray job what the cluster can hold."
    ),
]
Top = Annotated[int, Parameter(help="Answers for each query.")]
Candidates = Annotated[list[str] | None, Parameter(help="Keep to these answers.", consume_multiple=True)]
CandidatesFile = Annotated[
    str | None, Parameter(help="Keep to the answers in this file: a name on each line, or a column name.")
]


@with_flags(ReadingSettings)
def score(
    run: str,
    triples: str,
    /,
    *,
    side: Literal["head", "tail"] | None = None,
    out: Out = None,
    workers: Workers = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Print each triple with its score. Higher is more likely.

    A hierarchy takes rows of child and parent, and gives their is-a score.

    Args:
        run: The run's folder.
        triples: Triples, in any form that train reads. The run's own reading flags apply by default.
        side: With reciprocal relations, score as predict does for that side, and not by both directions.
    """
    model = load_model(run)

    from dist_rte.inference.batch import TriplesToScore
    from dist_rte.storage import Location

    source = Location.of(triples)
    _answer(model, TriplesToScore(source, model.reading.for_queries(source, flags), side), out, workers, json)


@with_flags(ReadingSettings)
def classify(
    run: str, triples: str, /, *, out: Out = None, workers: Workers = None, json: Json = False, **flags: Any
) -> None:
    """Label each triple true or false, by whether its score reaches its relation's threshold.

    Args:
        run: The run's folder.
        triples: Triples, in any form that train reads. The run's own reading flags apply by default.
    """
    model = load_model(run)

    from dist_rte.inference.batch import TriplesToClassify
    from dist_rte.storage import Location

    source = Location.of(triples)
    _answer(model, TriplesToClassify(source, model.reading.for_queries(source, flags)), out, workers, json)


@with_flags(ReadingSettings)
def predict(
    run: str,
    /,
    *,
    head: str | None = None,
    relation: str | None = None,
    tail: str | None = None,
    top: Top = 10,
    known: bool = False,
    type_constrained: bool = False,
    candidates: Candidates = None,
    candidates_file: CandidatesFile = None,
    queries: str | None = None,
    out: Out = None,
    workers: Workers = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Print the likeliest triples that have two of a head, a relation and a tail.

    A hierarchy needs only a head, for its ancestors, or a tail, for its descendants.

    Args:
        run: The run's folder.
        head: The head's name.
        relation: The relation's name.
        tail: The tail's name.
        known: Include triples that are in the data.
        type_constrained: Keep to the entities that the data has on that side of that relation.
        queries: Instead of names, a file, folder or glob whose rows each have two of the three.
    """
    _check_batch(queries, (head, relation, tail) != (None,) * 3, out, workers)
    model = load_model(run)

    from dist_rte.cli.rows import print_rows
    from dist_rte.inference.batch import TriplesToComplete
    from dist_rte.inference.prediction import AnswerOptions
    from dist_rte.storage import Location

    options = AnswerOptions(
        top, known, type_constrained, _candidates(model, candidates, candidates_file, flags, queries)
    )
    if queries is None:
        print_rows([model.predict(head=head, relation=relation, tail=tail, **vars(options))], json)
    else:
        source = Location.of(queries)
        reading = model.reading.for_queries(source, flags, "queries")
        _answer(model, TriplesToComplete(source, reading, options), out, workers, json)


@with_flags(ReadingSettings)
def neighbors(
    run: str,
    /,
    *names: str,
    top: Top = 10,
    candidates: Candidates = None,
    candidates_file: CandidatesFile = None,
    queries: str | None = None,
    out: Out = None,
    workers: Workers = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Print the entities nearest to one, by the manifold's own distance.

    Args:
        run: The run's folder.
        names: One entity, or several. Put -- before a name that begins with a hyphen.
        queries: Instead of names, a file of them: a name on each line, or a column name.
    """
    _check_batch(queries, bool(names), out, workers)
    model = load_model(run)

    from dist_rte.cli.rows import print_rows
    from dist_rte.inference.batch import NeighborQueries
    from dist_rte.inference.prediction import AnswerOptions
    from dist_rte.storage import Location

    listed = _candidates(model, candidates, candidates_file, flags, queries)
    if queries is not None:
        source = Location.of(queries)
        reading = model.reading.for_queries(source, flags, "names")
        _answer(
            model, NeighborQueries(source, reading, AnswerOptions(top, candidates=listed)), out, workers, json
        )
    elif names:
        print_rows([model.neighbors(names[0] if len(names) == 1 else names, top, candidates=listed)], json)
    else:
        raise InputError("give the name of an entity, or --queries")


@with_flags(ReadingSettings)
def parents(
    run: str,
    /,
    *names: str,
    top: Top = 10,
    known: Annotated[bool, Parameter(negative="--no-known")] = True,
    candidates: Candidates = None,
    candidates_file: CandidatesFile = None,
    queries: str | None = None,
    out: Out = None,
    workers: Workers = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Print an entity's likeliest direct parents in a hierarchy, and whether the data has them.

    Args:
        run: The folder of a run that was trained with --task hierarchy.
        names: One entity, or several. Put -- before a name that begins with a hyphen.
        known: Include the entity's ancestors and descendants in the data.
        queries: Instead of names, a file of them: a name on each line, or a column name.
    """
    _check_batch(queries, bool(names), out, workers)
    model = load_model(run)
    model.hierarchy_answers("parents")

    from dist_rte.cli.rows import print_rows
    from dist_rte.inference.batch import ParentQueries
    from dist_rte.inference.prediction import AnswerOptions
    from dist_rte.storage import Location

    listed = _candidates(model, candidates, candidates_file, flags, queries)
    if queries is not None:
        source, options = Location.of(queries), AnswerOptions(top, known, candidates=listed)
        reading = model.reading.for_queries(source, flags, "names")
        _answer(model, ParentQueries(source, reading, options), out, workers, json)
    elif names:
        asked = names[0] if len(names) == 1 else names
        print_rows([model.parents(asked, top, known=known, candidates=listed)], json)
    else:
        raise InputError("give the name of an entity, or --queries")


@with_flags(ReadingSettings)
def depth(run: str, /, *names: str, queries: str | None = None, json: Json = False, **flags: Any) -> None:
    """Print the radius of entities in a hierarchy's embedding, and their depth in the data.

    Args:
        run: The folder of a run that was trained with --task hierarchy.
        names: The entities, by default all. Put -- before a name that begins with a hyphen.
        queries: Instead of names, a file of them: a name on each line, or a column name.
    """
    _check_batch(queries, bool(names), None, None)
    if flags and queries is None:
        raise InputError(f"--{next(iter(flags)).replace('_', '-')} is for --queries")
    model = load_model(run)
    model.hierarchy_answers("depth")

    from dist_rte.cli.rows import print_rows
    from dist_rte.inference.batch import DepthQueries
    from dist_rte.storage import Location

    if queries is None:
        print_rows([model.depth(names or None)], json)
    else:
        source = Location.of(queries)
        print_rows(
            DepthQueries(source, model.reading.for_queries(source, flags, "names")).answers(model), json
        )


def _candidates(
    model: "Embedding", names: list[str] | None, file: str | None, flags: dict[str, Any], queries: str | None
) -> "list[str] | pa.ChunkedArray | None":
    """Return the names of --candidates and of --candidates-file together, or None if neither is given."""
    import pyarrow as pa

    from dist_rte.data.reading import read_names
    from dist_rte.inference.tables import as_column
    from dist_rte.storage import Location

    if flags and file is None and queries is None:
        raise InputError(f"--{next(iter(flags)).replace('_', '-')} is for --queries or --candidates-file")
    if file is None:
        return names
    if queries is not None:  # the flags that describe a layout are then those of the queries
        flags = {name: value for name, value in flags.items() if name in ("encoding", "trim_spaces")}
    source = Location.of(file)
    tables = read_names(source, model.reading.for_queries(source, flags, "names"))
    columns = [as_column(names or ()), *(table["name"] for table in tables)]
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())


def _check_batch(queries: str | None, has_names: bool, out: str | None, workers: int | None) -> None:
    """Raise InputError for names together with --queries, or for --out or --workers without it."""
    if queries is not None and has_names:
        raise InputError("give either names or --queries, and not both")
    if queries is None and (out, workers) != (None, None):
        raise InputError("--out and --workers are for --queries")


def _answer(
    model: "Embedding", questions: "FileQueries", out: str | None, workers: int | None, as_json: bool
) -> None:
    """Answer a file of queries: into the Parquet file `out`, or without that on standard output."""
    from dist_rte.cli.rows import print_rows
    from dist_rte.storage import without_secrets

    if out is not None:
        rows = model.answer(questions, out, workers)
        print(f"Wrote {rows:,} rows to {without_secrets(out)}", file=sys.stderr)
        if as_json:
            print_report({"rows_written": rows}, as_json)
    elif workers in (None, 1):
        print_rows(questions.answers(model), as_json)
    else:
        raise InputError("--workers needs --out, a Parquet file for the answers")


COMMANDS = (score, classify, predict, neighbors, parents, depth)
