"""The report's charts, as data URLs of SVG images. They draw no text of the user's, which might need other fonts."""

import base64
import io
from collections.abc import Sequence
from typing import cast

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter, StrMethodFormatter

from streamnb.arrays.jit import Floats
from streamnb.evaluation.details import STEPS, Curve

INK = "#1f5fa8"
PALE = "#a9c6e8"
GREY = "#6b7280"


def learning(rows: Floats, recent: Floats, so_far: Floats, baseline: float) -> str:
    """Draws accuracy against the rows scored, from the arrays of `Details.learning`."""
    axes = _axes("rows scored", "accuracy")
    axes.plot(rows, recent, color=PALE, linewidth=1, label="at that point")
    axes.plot(rows, so_far, color=INK, marker="o" if rows.size < 20 else "", markersize=3, label="so far")
    axes.axhline(baseline, color=GREY, linestyle="--", linewidth=1, label="always the commonest class")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.legend(frameon=False, fontsize=9)
    return _image(axes)


def calibration(answered: Floats, right: Floats, confidence: Floats) -> str:
    """Draws accuracy against confidence, from the rows of `Scorecard.calibration`."""
    axes = _axes("confidence", "share that was right")
    used = answered > 0
    mean_confidence = confidence[used] / answered[used]
    accuracy = right[used] / answered[used]
    sizes = 10 + 250 * answered[used] / answered.sum()
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    axes.plot(mean_confidence, accuracy, color=PALE, linewidth=1)
    axes.scatter(mean_confidence, accuracy, s=sizes, color=INK, zorder=3, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return _image(axes)


def coverage(curve: Curve) -> str:
    """Draws accuracy against the share of rows answered."""
    axes = _axes("share of rows answered", "accuracy of those answers")
    axes.plot(curve.coverage, curve.precision, color=INK)
    axes.set_xlim(0, 1.02)
    axes.margins(y=0.08)
    _mark(axes, curve.thresholds, curve.coverage, curve.precision, (0.5, 0.9, 0.99, 0.7))
    return _image(axes)


def precision_recall(curve: Curve) -> str:
    """Draws one class's precision against its recall."""
    axes = _axes("recall", "precision", size=(2.7, 2.2))
    axes.plot(curve.recall, curve.precision, color=INK)
    axes.set(xlim=(0, 1.04), ylim=(0, 1.04), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
    _mark(axes, curve.thresholds, curve.recall, curve.precision, (0.5, 0.1, 0.9))
    return _image(axes)


def _mark(axes: Axes, thresholds: Floats, x: Floats, y: Floats, wanted: Sequence[float]) -> None:
    """Names the wanted thresholds on a curve, but none that would cover an earlier one."""
    bottom, top = axes.get_ylim()
    height = top - bottom
    marked: list[int] = []
    for step in (round(STEPS * threshold) for threshold in wanted if threshold in thresholds):
        if all(abs(x[step] - x[at]) > 0.12 or abs(y[step] - y[at]) > 0.09 * height for at in marked):
            marked.append(step)
            point = x[step], y[step]
            axes.plot(*point, "o", color=INK, markersize=4)
            axes.annotate(f"{thresholds[step]:g}", point, (-5, -8), textcoords="offset points", ha="right", size=9)


def _axes(across: str, up: str, size: tuple[float, float] = (5.2, 3.3)) -> Axes:
    """Starts a chart with percentages on both axes. `size` is in inches, as are the fixed margins."""
    width, height = size
    axes = Figure(size).add_axes((0.72 / width, 0.5 / height, 1 - 0.92 / width, 1 - 0.62 / height))
    axes.set(xlabel=across, ylabel=up)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.4g}%"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=9)
    axes.grid(color="#e5e7eb", linewidth=0.6)
    return axes


def _image(axes: Axes) -> str:
    """Encodes the chart as a data URL, the same one on every run."""
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "streamnb"}):
        cast(Figure, axes.figure).savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
