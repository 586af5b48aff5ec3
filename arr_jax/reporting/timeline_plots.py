"""Plots of a model's answers at every moment, beside the truth."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from arr_jax.evaluation import timeline
from arr_jax.evaluation.moments import Moments
from arr_jax.reporting.plots import Figure, colours, short, styled

MOST_VIDEOS, _MOST_ACTIONS = 24, 20
_OTHER, _UNKNOWN = (0.35, 0.35, 0.35), (1.0, 1.0, 1.0)


@styled
def timelines(
    moments: Moments,
    actions: Sequence[str],
    horizon: float,
    alerts: Bool[np.ndarray, "x actions"] | None,  # None for a model without horizons.
) -> Figure:
    """For each video: strips of the truth and of `current`, above `soon` and its alerts."""
    counts = np.bincount(moments.label, minlength=len(actions) + 1)[:-1]
    shown = np.sort(np.argsort(-counts, kind="stable")[:_MOST_ACTIONS]).tolist()
    palette = np.array([*[_OTHER] * len(actions), _UNKNOWN])
    palette[shown] = colours(len(shown))
    strips = {"truth": moments.label}
    strips |= {"current": moments.current.argmax(axis=1)} if moments.current.size else {}

    videos = list(moments.by_video().items())[:MOST_VIDEOS]
    figure = Figure(10, max(1.45 * len(videos), 0.8 + 0.2 * len(shown)))
    panels = figure.subplots(len(videos), squeeze=False)[:, 0]
    for axes, (video, rows) in zip(panels, videos, strict=True):
        times, end = moments.time[rows], moments.time[rows][-1] + moments.spacing
        middles = 1.25 + 0.32 * np.arange(len(strips))[::-1]
        for middle, labels in zip(middles, strips.values(), strict=True):
            extent = 0, end, middle - 0.14, middle + 0.14
            axes.imshow(palette[labels[None, rows]], extent=extent, interpolation="nearest")
        ticks = dict(zip(middles.tolist(), strips, strict=True))
        if alerts is not None:
            soon = moments.soon_within(horizon)[rows]
            for action in shown:
                marks = alerts[rows, action]
                axes.plot(times, soon[:, action], color=palette[action], linewidth=1)
                axes.plot(times[marks], soon[marks, action], "v", color=palette[action], mec="k")
            ticks |= {0: "0", 0.5: f"within {horizon:g} s", 1: "1"}
        axes.set_yticks(list(ticks), list(ticks.values()))
        axes.set(xlim=(0, end), ylim=(1.05 * (alerts is None), middles[0] + 0.16), aspect="auto")
        axes.set_title(short(video), loc="left", fontsize=9)
    panels[-1].set_xlabel("seconds")
    handles: list = [Patch(color=palette[i], label=short(actions[i])) for i in shown]
    if alerts is not None:
        handles.append(Line2D([], [], color="k", marker="v", linestyle="", label="an alert"))
    figure.legend(handles=handles, loc="outside right upper", frameon=False)
    return figure


@styled
def reliability(moments: Moments) -> Figure:
    """How often an action started, against the probability that `soon` gave it."""
    figure = Figure(5.5, 4)
    axes = figure.subplots()
    axes.plot([0, 100], [0, 100], color="grey", linestyle=":", label="calibrated")
    for i, horizon in enumerate(moments.horizons):
        rows = moments.is_watched(horizon)
        starts = moments.starts_within(horizon)[rows]
        said, happened, sizes = timeline.reliability(moments.soon[rows, i], starts)
        axes.plot(100 * said, 100 * happened, linewidth=1, label=f"within {horizon:g} s")
        axes.scatter(100 * said, 100 * happened, s=4 + 5 * np.log(sizes))
    axes.set(xlabel="probability given, in percent", ylabel="started, in percent")
    figure.legend(loc="outside right upper", frameon=False)
    return figure
