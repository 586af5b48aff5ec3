"""The files that say which sub-actions were found."""

import collections
import dataclasses
import functools
import itertools
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from arr_jax.data.sources.media import Pixels
from arr_jax.discovery.instances import Instance, runs
from arr_jax.discovery.tracks import Labels
from arr_jax.evaluation import segmentation
from arr_jax.files import write_csv
from arr_jax.reporting import plots

_EXAMPLES, _MOST_DRAWN = 6, 24
COLUMNS = ("video", "start", "stop", "node", "action")


def segments(
    instance: Instance, times: Float[np.ndarray, " t"], nodes: Int[np.ndarray, " t"]
) -> Iterator[dict[str, Any]]:
    """An instance's runs of one node. A frame lasts until the next."""
    edges = np.append(times, times[-1] + (times[-1] - times[-2] if len(times) > 1 else 0)).round(6)
    offset, own = instance.rows[0], np.full(np.ptp(instance.rows) + 1, -1)
    own[instance.rows - offset] = nodes[instance.rows]
    for node, first, last in runs(own):
        if node >= 0:
            span = edges[[offset + first, offset + last]].tolist()
            yield dict(zip(COLUMNS, (instance.video, *span, node, instance.action), strict=True))


@dataclasses.dataclass(frozen=True)
class Findings:
    times: Mapping[str, Float[np.ndarray, " t"]]
    attention: Mapping[str, Float[np.ndarray, "t nodes"]]
    instances: Sequence[Instance]
    labels: Labels | None

    @functools.cached_property
    def nodes(self) -> dict[str, Int[np.ndarray, " t"]]:
        return {video: a.argmax(axis=1) for video, a in self.attention.items()}

    def foreground(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.concatenate([values[x.video][x.rows] for x in self.instances])

    def metrics(self, nodes: Mapping[str, Int[np.ndarray, " t"]]) -> dict[str, float]:
        """Those of any assignment of nodes. There are none without fine labels."""
        return segmentation.mof_and_miou(*scored) if (scored := self._scored(nodes)) else {}

    def save(self, folder: Path, videos: Mapping[str, Pixels]) -> None:
        rows: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)
        graphs: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)
        for instance in self.instances:
            found = list(segments(instance, self.times[instance.video], self.nodes[instance.video]))
            rows[instance.video] += found
            steps = itertools.pairwise(row["node"] for row in found)
            graphs[instance.action].update((a, b) for a, b in steps if a != b)
        for video in self.times:
            name = urllib.parse.quote(video, safe=" ") if "/" in video else video
            write_csv(
                folder / "segments" / f"{name}.csv", COLUMNS, (x.values() for x in rows[video])
            )
        edges = [(a, *pair, n) for a in sorted(graphs) for pair, n in sorted(graphs[a].items())]
        write_csv(folder / "transitions.csv", ("action", "from", "to", "count"), edges)

        busiest = sorted(graphs, key=lambda action: -graphs[action].total())[:_MOST_DRAWN]
        pictures = {"transitions": plots.graphs({a: graphs[a] for a in sorted(busiest)})}
        pictures["timelines"] = plots.timelines(*self._timelines())
        if videos:
            pictures["nodes"] = plots.frame_rows(self._examples(videos))
        for name, figure in pictures.items():
            figure.savefig(folder / f"{name}.png")

    def _scored(self, nodes: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
        if not self.labels:
            return None
        true, found = (
            np.concatenate([x[v] for v in self.times]) for x in (self.labels.frames, nodes)
        )
        known = true < len(self.labels.names)
        return (found[known], true[known]) if known.any() else None

    def _timelines(self) -> tuple[dict[str, np.ndarray], list[str]]:
        """Each video's nodes above any labels. A label has the colour of the node matched to it."""
        count, scored = next(iter(self.attention.values())).shape[1], self._scored(self.nodes)
        matched, names = (
            segmentation.match(*scored) if scored else {},
            self.labels and self.labels.names,
        )
        legend = [
            f"{n}: {names[matched[n]]}" if names and n in matched else str(n) for n in range(count)
        ]
        colours = np.full(len(names or ()) + 1, -1)
        colours[list(matched.values())] = list(matched)
        for label in np.flatnonzero(colours[:-1] < 0):
            colours[label] = len(legend)
            legend.append(f"no node: {(names or ())[label]}")
        strips = {
            video: np.full((1, len(x)), -1) for video, x in list(self.times.items())[:_MOST_DRAWN]
        }
        for instance in self.instances:
            if instance.video in strips:
                strips[instance.video][0, instance.rows] = self.nodes[instance.video][instance.rows]
        if self.labels:
            strips = {v: np.vstack([x, colours[self.labels.frames[v]]]) for v, x in strips.items()}
        return strips, legend

    def _examples(self, videos: Mapping[str, Pixels]) -> dict[str, list[np.ndarray]]:
        """For each node, its surest frame in each of the instances that are surest of it."""
        best = collections.defaultdict(list)
        for video, _, rows in self.instances:
            for node in np.unique(self.nodes[video][rows]).tolist():
                own = rows[self.nodes[video][rows] == node]
                row = own[self.attention[video][own, node].argmax()]
                best[node].append((self.attention[video][row, node], video, self.times[video][row]))
        return {
            f"node {node}": [
                videos[v].read([t], 96)[0] for _, v, t in sorted(best[node])[-_EXAMPLES:]
            ]
            for node in sorted(best)[: 2 * _MOST_DRAWN]
        }
