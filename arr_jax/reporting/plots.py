"""Plots of plain values. Each returns a matplotlib figure, and needs no screen."""

import functools
import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
from jaxtyping import Float, Int, UInt8
from matplotlib.patches import Patch

_STYLE: Any = {
    "text.parse_math": False,  # A dollar sign in a name is a dollar sign.
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
_BLUE = "#286ec8"
_ARROW = {"arrowstyle": "->", "connectionstyle": "arc3,rad=0.15", "shrinkA": 11, "shrinkB": 11}
_HEAT: Any = {"cmap": "inferno", "alpha": 0.55, "interpolation": "bilinear"}


class Figure(matplotlib.figure.Figure):
    """A figure that saves in this module's style, and that a notebook displays as a PNG."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), dpi=100, layout="constrained")

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            super().savefig(*arguments, **options)

    def png(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()

    _repr_png_ = png


def styled[**Arguments](plot: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    @functools.wraps(plot)
    def in_style(*arguments: Arguments.args, **options: Arguments.kwargs) -> Figure:
        with matplotlib.rc_context(_STYLE):
            return plot(*arguments, **options)

    return in_style


@styled
def curves(stages: Mapping[str, Sequence[Mapping[str, float]]]) -> Figure:
    """A panel of loss curves for each stage, from its `metrics.jsonl`. Validation is dashed."""
    figure = Figure(5 * len(stages), 3)
    for i, (stage, lines) in enumerate(stages.items(), start=1):
        axes = figure.add_subplot(1, len(stages), i)
        for place, name in enumerate(name for name in lines[0] if _is_training_loss(name)):
            for key, style in ((name, "-"), (f"validation_{name}", "--")):
                points = np.array([(line["step"], line[key]) for line in lines if key in line])
                look: Any = {"color": f"C{place}", "marker": "." if len(points) < 30 else ""}
                label = name.replace("_", " ") if key == name else None
                if len(points):
                    axes.plot(*points.T, linestyle=style, label=label, linewidth=1, **look)
        axes.set(title=stage, xlabel="step")
        axes.legend(frameon=False)
    return figure


@styled
def bars(names: Sequence[str], panels: Mapping[str, Sequence[float]]) -> Figure:
    """A bar of percent for each name, in each of the panels, which lie side by side."""
    figure = Figure(9, 0.8 + 0.2 * len(names))
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (label, values) in zip(row, panels.items(), strict=True):
        axes.barh(range(len(names)), values, color=_BLUE)
        axes.set(xlabel=label, xlim=(0, 100), ylim=(len(names) - 0.5, -0.5))
    row[0].set_yticks(range(len(names)), list(map(short, names)))
    return figure


@styled
def matrix(
    shares: Float[np.ndarray, "a a"], names: Sequence[str], rows: str, columns: str
) -> Figure:
    figure = Figure(3.5 + 0.25 * len(names), 2.5 + 0.25 * len(names))
    axes = figure.subplots()
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0), label="%", shrink=0.7)
    axes.set_xticks(range(len(names)), list(map(short, names)), rotation=90)
    axes.set_yticks(range(len(names)), list(map(short, names)))
    axes.set(ylabel=rows, xlabel=columns)
    return figure


@styled
def frame_rows(
    rows: Mapping[str, Sequence[UInt8[np.ndarray, "h w c"]]],
    heat: Sequence[Sequence[Float[np.ndarray, "i j"]]] | None = None,
) -> Figure:
    """Rows of frames, each under its title, and each with any map of `heat` laid over it."""
    columns, (height, width, _) = max(map(len, rows.values())), next(iter(rows.values()))[0].shape
    side = min(9 / columns, 2)
    figure = Figure(max(side * columns, 6), len(rows) * (side * min(height / width, 1.4) + 0.35))
    panels = figure.subfigures(len(rows), squeeze=False)[:, 0]
    for i, (panel, (title, frames)) in enumerate(zip(panels, rows.items(), strict=True)):
        panel.suptitle(title, x=0.005, ha="left", fontsize=9)
        for j, axes in enumerate(panel.subplots(1, columns, squeeze=False)[0]):
            axes.set_axis_off()
            if j < len(frames):
                extent = axes.imshow(frames[j]).get_extent()
                if heat:
                    axes.imshow(heat[i][j], extent=extent, **_HEAT)
    return figure


@styled
def timelines(strips: Mapping[str, Int[np.ndarray, "rows t"]], legend: Sequence[str]) -> Figure:
    """A strip for each video. Its values index the `legend`, and -1 is left blank."""
    figure = Figure(10, max(0.5 + 0.36 * len(strips), 0.4 + 0.2 * min(len(legend), 20)))
    axes, palette = figure.subplots(), colours(len(legend))
    for i, strip in enumerate(strips.values()):
        picture = np.vstack([palette, np.ones(3)])[strip]
        extent = 0, strip.shape[1], i + 0.4, i - 0.4
        axes.imshow(picture, extent=extent, aspect="auto", interpolation="nearest")
    axes.set_yticks(range(len(strips)), list(map(short, strips)))
    longest = max(strip.shape[1] for strip in strips.values())
    has_labels = any(len(strip) > 1 for strip in strips.values())
    axes.set(xlim=(0, longest), ylim=(len(strips) - 0.5, -0.5), xlabel="frame")
    axes.set_title("nodes above, true labels below" if has_labels else "nodes", fontsize=9)
    patches = [Patch(color=palette[i], label=short(name)) for i, name in enumerate(legend[:40])]
    columns = 1 + (len(legend) > 20)
    figure.legend(handles=patches, loc="outside right upper", frameon=False, ncols=columns)
    return figure


@styled
def graphs(counts: Mapping[str, Mapping[tuple[int, int], int]]) -> Figure:
    """A transition graph for each title. An arrow's thickness shows its count."""
    columns = min(len(counts), 4)
    side = 5 if len(counts) == 1 else 2.4
    figure = Figure(side * columns, side * math.ceil(len(counts) / columns))
    for i, (title, edges) in enumerate(counts.items()):
        axes = figure.add_subplot(math.ceil(len(counts) / columns), columns, i + 1)
        axes.set(title=short(title), xlim=(-1.3, 1.3), ylim=(-1.3, 1.3), aspect="equal")
        axes.set_axis_off()
        nodes = sorted({node for edge in edges for node in edge})
        angles = {node: 2 * np.pi * place / len(nodes) for place, node in enumerate(nodes)}
        places = {node: (np.sin(angle), np.cos(angle)) for node, angle in angles.items()}
        for a, b in sorted(edges, key=edges.__getitem__)[-40:]:
            share = edges[a, b] / max(edges.values())
            weight = {"lw": 0.3 + 2.5 * share, "alpha": 0.2 + 0.8 * share}
            axes.annotate("", places[b], places[a], arrowprops=_ARROW | weight)
        for node, place in places.items():
            circle = {"boxstyle": "circle", "color": colours(node + 1)[node]}
            axes.text(*place, str(node), ha="center", va="center", bbox=circle)
    return figure


def colours(count: int) -> Float[np.ndarray, "count 3"]:
    """Ten strong colours, then their pale twins."""
    order = np.arange(count) % 20
    return matplotlib.colormaps["tab20"](2 * (order % 10) + order // 10)[:, :3]


def _is_training_loss(name: str) -> bool:
    return name.endswith("loss") and not name.startswith("validation_")


def short(name: str) -> str:
    return name if len(name) <= 32 else f"{name[:31]}…"
