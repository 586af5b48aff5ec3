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

from arr_jax.data.naming import shortest_names
from arr_jax.discovery.instances import Instance, runs
from arr_jax.discovery.tracks import Labels
from arr_jax.evaluation import segmentation
from arr_jax.files import write_csv

COLUMNS = ("video", "start", "stop", "node", "action")


def segments(
    instance: Instance, times: Float[np.ndarray, " t"], nodes: Int[np.ndarray, " t"]
) -> Iterator[dict[str, Any]]:
    """A row for each run of one node in an instance. A frame lasts until the next."""
    edges = np.append(times, times[-1] + (times[-1] - times[-2] if len(times) > 1 else 0)).round(6)
    offset, own = instance.rows[0], np.full(np.ptp(instance.rows) + 1, -1)
    own[instance.rows - offset] = nodes[instance.rows]
    for node, first, last in runs(own):
        if node >= 0:
            span = edges[[offset + first, offset + last]].tolist()
            yield dict(zip(COLUMNS, (instance.video, *span, node, instance.action), strict=True))


@dataclasses.dataclass(frozen=True)
class Findings:
    """The module's attention over every frame of a dataset, and what follows from it."""

    times: Mapping[str, Float[np.ndarray, " t"]]
    attention: Mapping[str, Float[np.ndarray, "t nodes"]]
    instances: Sequence[Instance]
    labels: Labels | None

    @functools.cached_property
    def nodes(self) -> dict[str, Int[np.ndarray, " t"]]:
        return {video: a.argmax(axis=1) for video, a in self.attention.items()}

    @functools.cached_property
    def rows(self) -> list[list[dict[str, Any]]]:
        """The segments of each instance."""
        return [list(segments(x, self.times[x.video], self.nodes[x.video])) for x in self.instances]

    @functools.cached_property
    def transitions(self) -> dict[str, collections.Counter]:
        """For each action, how often one node follows another."""
        graphs: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)
        for instance, rows in zip(self.instances, self.rows, strict=True):
            steps = itertools.pairwise(row["node"] for row in rows)
            graphs[instance.action].update((a, b) for a, b in steps if a != b)
        return dict(sorted(graphs.items()))

    def foreground(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.concatenate([values[x.video][x.rows] for x in self.instances])

    def metrics(self, nodes: Mapping[str, Int[np.ndarray, " t"]]) -> dict[str, float]:
        """MoF and mean IoU of a node assignment; empty without fine labels."""
        return segmentation.mof_and_miou(*pairs) if (pairs := self.labelled(nodes)) else {}

    def labelled(self, nodes: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
        """The node and the fine label of each frame that has a label, if any has."""
        if not self.labels:
            return None
        true = np.concatenate([self.labels.frames[video] for video in self.times])
        found = np.concatenate([nodes[video] for video in self.times])
        known = true < len(self.labels.names)
        return (found[known], true[known]) if known.any() else None

    def save(self, folder: Path) -> None:
        """Writes each video's segments, and the transitions."""
        by_video = collections.defaultdict(list)
        for row in itertools.chain(*self.rows):
            by_video[row["video"]].append(row.values())
        for video, short in shortest_names({video: video for video in self.times}).items():
            name = urllib.parse.quote(short, safe=" ") if "/" in short else short
            write_csv(folder / "segments" / f"{name}.csv", COLUMNS, by_video[video])
        graphs = self.transitions.items()
        edges = [(action, *pair, n) for action, x in graphs for pair, n in sorted(x.items())]
        write_csv(folder / "transitions.csv", ("action", "from", "to", "count"), edges)
