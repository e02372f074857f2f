"""The commands that help to choose settings."""

import shlex
from collections.abc import Mapping
from typing import Any

from dist_rte.cli.flags import Json, with_flags
from dist_rte.cli.imports import importing
from dist_rte.cli.output import print_report, readable
from dist_rte.settings.commands import InspectionSettings, TuningSettings


@with_flags(InspectionSettings)
def inspect(*, data: str, out: str | None = None, json: Json = False, **flags: Any) -> None:
    """Show a graph's counts, degrees and curvature, each relation's shape, and any hierarchy in it.

    Args:
        data: Any data that train takes.
        out: A folder in which to keep the prepared graph. By default it is temporary.
    """
    with importing():
        from dist_rte.api import inspection

    report = inspection.inspect(data, out, **flags)
    relations = {} if json else report.pop("by_relation")
    if (hierarchy := report["hierarchy"]) and not json:
        hierarchy["to embed it"] = _train_command(data, hierarchy.pop("settings"))
    print_report(report, json)
    if relations:
        _print_relations(relations)


@with_flags(TuningSettings)
def tune(
    *,
    data: str,
    out: str | None = None,
    recipe: str | None = None,
    config: str | None = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Search for the settings that validate best, and write them to best.toml for train --config.

    A setting that is given stays fixed. Each worker runs one trial at a time: by default there is a worker
    with one thread for each core, of this machine or of a Ray job's cluster.

    Args:
        data: Any data that train takes.
        out: The study's folder, from which it resumes. By default a new one under runs/.
        recipe: Settings that ship with dist-rte. Flags override them.
        config: A TOML file of settings. Flags override it.
    """
    TuningSettings.parse(flags)  # Refuse a bad setting before the slow import of torch.

    with importing():
        from dist_rte.jobs import tuning

    print_report(tuning.tune(data, out, recipe=recipe, config=config, **flags), json)


def _train_command(data: str, settings: Mapping[str, Any]) -> str:
    """Return the command that trains on `data` with these settings, quoted for a shell."""
    words = ["dist-rte", "train", "--data", data]
    for name, value in settings.items():
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(words)


def _print_relations(relations: Mapping[str, Mapping[str, Any]]) -> None:
    """Print a table with a row for each relation. The name comes last, since it may have any length."""
    widths = {column: max(11, len(column)) for column in next(iter(relations.values()))}
    print("\n" + "  ".join([*(column.rjust(width) for column, width in widths.items()), "relation"]))
    for name, row in relations.items():
        cells = (readable(row[column]).rjust(width) for column, width in widths.items())
        print("  ".join([*cells, name if name.isprintable() else repr(name)]))


COMMANDS = (inspect, tune)
