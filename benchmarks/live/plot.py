"""Plots lag against stream count from the saved runs, in colors that suit light and dark pages."""

import sys
from argparse import Namespace

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from benchmarks.live.cases import CASES, SERVER_TITLES, SERVERS
from benchmarks.live.results import Run, read_runs

FOREGROUND_COLOR = "#7d8590"
COLORS_AND_MARKERS = dict(zip(SERVERS, [("#2f81f7", "o"), ("#d9730d", "s"), ("#b45fd6", "^")], strict=True))
STYLE = {
    **dict.fromkeys(
        ["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], FOREGROUND_COLOR
    ),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 11,
    "svg.fonttype": "none",  # text stays text, so the file is small
    "svg.hashsalt": "st",  # the same runs give the same file
}


def get_lags_by_stream_count(runs: list[Run]) -> dict[int, float]:
    """Return the lag in seconds for each number of admitted streams.

    Of several runs with the same number, the longest is used, and then the one with the fewest refusals.
    """
    ranked = sorted(runs, key=lambda run: (run.length_s, -run.refused))
    points = {r.streams - r.refused: r.score.lag_s for r in ranked if r.score and r.score.lag_s is not None}
    return dict(sorted(points.items()))


def draw_case(axes: Axes, title: str, runs: list[Run]) -> None:
    for server, (color, marker) in COLORS_AND_MARKERS.items():
        if points := get_lags_by_stream_count([run for run in runs if run.server == server]):
            axes.plot(
                list(points), list(points.values()), color=color, marker=marker, label=SERVER_TITLES[server]
            )
    axes.update_datalim([(0, 0)])
    axes.margins(0.08)
    axes.set(xlabel="Streams", xlim=(0, None), ylim=(0, None))
    axes.set_title(title, fontsize="medium")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 4, 8, 10]))
    axes.grid(axis="y", color=FOREGROUND_COLOR, alpha=0.25)


def run_benchmark(options: Namespace) -> None:
    runs = read_runs(options.results)
    panels = {
        CASES[name].title: case_runs
        for name in options.cases
        if (case_runs := [r for r in runs if r.case == name])
    }
    if not panels:
        sys.exit(f"{options.results} has no runs to plot: run the live benchmark first.")
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(9, 3.2), layout="constrained")
        for panel_number, (title, panel_runs) in enumerate(panels.items(), 1):
            draw_case(figure.add_subplot(1, len(panels), panel_number), title, panel_runs)
        figure.axes[0].set_ylabel("Lag (s)")
        lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
        figure.legend(handles=list(lines.values()), loc="outside lower center", ncols=3, frameon=False)
        options.plot.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(options.plot, transparent=True, metadata={"Date": None})
    print(f"![Lag against streams]({options.plot.name})")
