"""Pictures of the sub-actions that were found."""

import collections
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from arr_jax.data.sources.media import Pixels
from arr_jax.discovery.outputs import Findings
from arr_jax.evaluation import segmentation
from arr_jax.reporting import plots

_EXAMPLES, _MOST_DRAWN = 6, 24


def draw(found: Findings, folder: Path, videos: Mapping[str, Pixels]) -> None:
    """Saves the transitions, the timelines and, where there are `videos`, each node's frames."""
    graphs = found.transitions
    busiest = sorted(graphs, key=lambda action: -graphs[action].total())[:_MOST_DRAWN]
    plots.graphs({a: graphs[a] for a in sorted(busiest)}).savefig(folder / "transitions.png")
    plots.timelines(*_timelines(found)).savefig(folder / "timelines.png")
    if videos:
        plots.frame_rows(_examples(found, videos)).savefig(folder / "nodes.png")


def _timelines(found: Findings) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each video's nodes above any labels. A label has the colour of the node matched to it."""
    count, pairs = next(iter(found.attention.values())).shape[1], found.labelled(found.nodes)
    matched = segmentation.match(*pairs) if pairs else {}
    names = found.labels.names if found.labels else ()
    legend = [f"{n}: {names[matched[n]]}" if n in matched else str(n) for n in range(count)]
    colours = np.full(len(names) + 1, -1)
    colours[list(matched.values())] = list(matched)
    for label in np.flatnonzero(colours[:-1] < 0):
        colours[label] = len(legend)
        legend.append(f"no node: {names[label]}")
    strips = {v: np.full((1, len(x)), -1) for v, x in list(found.times.items())[:_MOST_DRAWN]}
    for video, _, rows in found.instances:
        if video in strips:
            strips[video][0, rows] = found.nodes[video][rows]
    if found.labels:
        strips = {v: np.vstack([x, colours[found.labels.frames[v]]]) for v, x in strips.items()}
    return strips, legend


def _examples(found: Findings, videos: Mapping[str, Pixels]) -> dict[str, list[np.ndarray]]:
    """For each node, the frames that attend to it most, each from a different instance."""
    best = collections.defaultdict(list)
    for video, _, rows in found.instances:
        for node in np.unique(found.nodes[video][rows]).tolist():
            own = rows[found.nodes[video][rows] == node]
            row = own[found.attention[video][own, node].argmax()]
            best[node].append((found.attention[video][row, node], video, found.times[video][row]))
    return {
        f"node {node}": [videos[v].read([t], 96)[0] for _, v, t in sorted(best[node])[-_EXAMPLES:]]
        for node in sorted(best)[: 2 * _MOST_DRAWN]
    }
