"""Draws each client's CPU, with a panel for each workload."""

import math
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import report
from .contest import PEERS
from .results import Saved
from .sections import Contest
from .targets import digits

COLUMNS = 3
COLOURS = {"objring": "#0b6bcb", **dict.fromkeys(PEERS, "#9aa3ad"), "floor": "#b9d7f5"}


def draw(measured: list[tuple[Contest, Saved]], path: Path) -> None:
    rows = max(1, math.ceil(len(measured) / COLUMNS))
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "objring", "font.size": 9}):
        figure = Figure(figsize=(10, 0.4 + 1.5 * rows), layout="constrained")
        figure.suptitle("Client CPU: shorter is better. Lines span the least and the most of the runs.")
        for number, (contest, saved) in enumerate(measured, start=1):
            draw_panel(figure.add_subplot(rows, COLUMNS, number), contest, saved)
        figure.savefig(path, metadata={"Date": None})


def draw_panel(axes: Axes, contest: Contest, saved: Saved) -> None:
    costs = {name: report.cost(contest, saved.runs[name]) for name in COLOURS if name in saved.runs}
    for name, cost in costs.items():
        spread = [[cost.value - cost.least], [cost.most - cost.value]]
        bar = axes.barh(name, cost.value, xerr=spread, color=COLOURS[name], error_kw={"linewidth": 0.8})
        axes.bar_label(bar, [digits(cost.value)], padding=3)
    axes.set_title(f"{contest.name}, {report.unit(contest)}", loc="left", fontsize=9, fontweight="bold")
    axes.set_xlim(0, 1.25 * max(cost.most for cost in costs.values()))
    axes.invert_yaxis()
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
