"""The commands that train a run, evaluate it and show its status."""

from typing import Any

from dist_rte.cli.flags import Json, with_flags
from dist_rte.cli.imports import importing, load_model
from dist_rte.cli.output import print_checkpoints, print_report
from dist_rte.errors import DamagedError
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
            By default the run's own graph, or in a new run a generated family graph.
        out: The run's folder. By default a new one under runs/.
        recipe: Settings that ship with dist-rte, such as paper-wn11. Flags override them.
        config: A TOML file of settings. Flags override it.
    """
    from dist_rte.recipes import layered

    given, explicit = layered(recipe, config, flags)
    Settings.parse(given)  # Refuse a bad setting before the slow import of torch.

    with importing():
        from dist_rte.jobs import training
        from dist_rte.jobs.progress import watching

    with watching() as watch:
        _, summary = training.train(data, out, given, watch, explicit=explicit)
    print_report(summary, json)


@with_flags(EvaluationSettings)
def evaluate(run: str, /, *, data: str | None = None, json: Json = False, **flags: Any) -> None:
    """Rank held-out triples among all entities, and classify them where they have labels.

    For a hierarchy, rank each entity's ancestors by their distance, and correlate radius with depth.

    Args:
        run: The run's folder.
        data: Other data to take the triples from. By default the run's own.
    """
    print_report(load_model(run).evaluate(data, **flags), json)


def status(run: str, /, *, json: Json = False) -> None:
    """Show a run's progress and checkpoints, and verify its files. Exit with status 1 if it cannot be used.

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
    if not report["usable"]:
        raise DamagedError(f"the run cannot be used: {report['problem']}")


COMMANDS = (train, evaluate, status)
