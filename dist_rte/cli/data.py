"""The commands that prepare, download and generate data."""

from typing import Annotated, Any, Literal

from cyclopts import Parameter

from dist_rte.cli.flags import Json, with_flags
from dist_rte.cli.imports import importing
from dist_rte.cli.output import print_report
from dist_rte.errors import InputError
from dist_rte.settings import Settings
from dist_rte.settings.commands import PreparationSettings

_DEFAULTS = Settings.model_fields


@with_flags(PreparationSettings)
def prepare(
    *,
    data: str,
    out: str,
    split_seed: Annotated[int, Parameter(alias="--seed")] = _DEFAULTS["split_seed"].default,
    prepare_memory_mb: int = _DEFAULTS["prepare_memory_mb"].default,
    json: Json = False,
    **flags: Any,
) -> None:
    """Turn triples into the form that training reads. Train does this itself when it needs to.

    Args:
        data: A folder with train, valid and test files, a file or glob to split, or a benchmark's name.
        out: The folder to write to.
        split_seed: Seeds the valid and test triples that are drawn from data without splits.
        prepare_memory_mb: Memory to use on each machine.
    """
    settings = Settings.parse({"split_seed": split_seed, "prepare_memory_mb": prepare_memory_mb, **flags})

    with importing():
        from dist_rte.jobs.preparation import prepare_data

    graph = prepare_data(data, out, settings)
    graph.manifest.log_summary()
    summary, hierarchy = graph.manifest.summary, graph.manifest.hierarchy
    figures = {"hierarchy": hierarchy.model_dump(include={"pairs", "roots", "depth"})} if hierarchy else {}
    oddities = summary.model_dump(exclude_none=True) if summary and not json else {}
    print_report(graph.counts | oddities | figures, json)


def fetch(name: str, /, *, json: Json = False) -> None:
    """Download a benchmark to the cache, and print its folder. --data NAME does this when it needs to.

    Args:
        name: wn18rr, fb15k-237, umls, kinships, wn11, fb13, wn18 or fb15k.
    """
    from dist_rte.data.benchmarks import fetch as download

    folder = str(download(name)["train"].parent)
    if json:
        print_report({"folder": folder}, json)
    else:
        print(folder)


def generate(
    kind: Literal["family", "power-law"] = "family",
    *,
    out: str,
    entities: int = 700,
    triples: int | None = None,
    relations: int | None = None,
    seed: int = 0,
    json: Json = False,
) -> None:
    """Write a seeded graph of any size to a folder of Parquet files.

    Args:
        kind: Family trees, or a graph with hubs and a structure that can be learned.
        out: The folder to write to.
        entities: How many entities.
        triples: How many triples a power-law graph has. By default 10 for each entity.
        relations: How many relations a power-law graph has. By default 50.
        seed: The same seed gives the same graph.
    """
    with importing():
        from dist_rte.data.generate import write_family, write_power_law
        from dist_rte.jobs.locations import output_location

    Settings.parse({"seed": seed})
    if kind == "power-law":
        sizes = {"triples": 10 * entities if triples is None else triples} | (
            {} if relations is None else {"relations": relations}
        )
        written = write_power_law(output_location(out), entities=entities, seed=seed, **sizes)
    elif triples is None and relations is None:
        written = write_family(output_location(out), entities=entities, seed=seed)
    else:
        raise InputError("--triples and --relations are for power-law: a family graph has all that are true")
    print_report({"triples": written}, json)


COMMANDS = (prepare, fetch, generate)
