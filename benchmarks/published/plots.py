"""Quality against size and against time."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

from benchmarks.published.experiments import Report

TITLES = {"wn18rr": "WN18RR", "fb15k-237": "FB15k-237"}
ACROSS = {"dim": ("parameters", "parameters, D = 4 to 64"), "epochs": ("cpu_seconds", "CPU seconds, D = 32")}


def plot_curves(curves: dict[tuple[str, str, str], list[Report]], file: Path) -> None:
    """Save a plot of MRR to `file`. A curve's key is its graph, the setting that varies, and its name."""
    figure = Figure((8, 5.6), layout="constrained")
    panels = figure.subplot_mosaic([[f"{graph} {axis}" for axis in ACROSS] for graph in TITLES])
    for (graph, axis, name), reports in curves.items():
        panel, (key, label) = panels[f"{graph} {axis}"], ACROSS[axis]
        panel.plot(
            [r[key] for r in reports], [r["mrr"] for r in reports], marker="o", markersize=4, label=name
        )
        panel.set(xscale="log", xlabel=label, ylabel=f"test MRR on {TITLES[graph]}")
        panel.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_locator=NullLocator())
        panel.xaxis.set_major_formatter(EngFormatter(sep="") if axis == "dim" else "{x:g}")
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(visible=True, alpha=0.25)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None})
