"""The command that shows runs in a browser."""

import sys
from typing import Any

from dist_rte.cli.flags import with_flags
from dist_rte.cli.imports import importing
from dist_rte.settings.commands import ReportSettings


@with_flags(ReportSettings)
def report(run: str, /, *others: str, out: str = "report.html", **flags: Any) -> None:
    """Write one HTML file, which works offline: curves, metrics, predictions and a picture of the embedding.

    A hierarchy is drawn as a tree.

    Args:
        run: The run's folder.
        others: More runs, to compare side by side.
        out: The file to write. An earlier report there is replaced.
    """
    with importing():
        from dist_rte.api.reporting import write_report

    print(f"Wrote {write_report([run, *others], out, **flags)}", file=sys.stderr)


COMMANDS = (report,)
