"""Automatic splits. They take whole groups of videos, and adding a video moves no other."""

import collections
import functools
import hashlib
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from scipy import sparse

type Group = tuple[str, ...]
"""Videos that stay on one side. Its sorted keys are the names of its groups, or of its videos."""


def group_videos(
    keys: Mapping[str, Iterable[str]], contents: Mapping[str, str]
) -> dict[str, Group]:
    """Joins the videos that share a key or their content, directly or through others."""
    links = [(video, ("key", key)) for video, each in keys.items() for key in each]
    links += [(video, ("content", content)) for video, content in contents.items() if content]
    nodes = {node: i for i, node in enumerate(dict.fromkeys(x for link in links for x in link))}
    ends = np.array([[nodes[x] for x in link] for link in links], int).reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(len(links)), tuple(ends)), (len(nodes), len(nodes)))
    component = sparse.csgraph.connected_components(graph, directed=False)[1]
    joined: dict[int, set[str]] = collections.defaultdict(set)
    for video, each in keys.items():
        joined[component[nodes[video]]].update(each)
    groups = {number: tuple(sorted(each)) for number, each in joined.items()}
    return {video: groups[component[nodes[video]]] for video in keys}


def hold_out(
    groups: Mapping[str, Group],
    salt: str,
    share: float,
    kept: Collection[str] = (),
    held: Collection[str] = (),
) -> set[str]:
    """Picks about a `share` of the videos' groups, by a hash of their keys.

    Videos that were `kept` or `held` before stay so, unless a side would be empty. Where a group
    joins videos of both sides, it is kept, so nothing that was trained on is ever held out.
    """

    draw = functools.partial(_draw, salt)
    by_first_key = {group[0]: group for group in groups.values()}
    pinned = {groups[video][0]: -1 for video in held} | {groups[video][0]: 1 for video in kept}
    draws = {k: max(map(draw, group)) + pinned.get(k, 0) for k, group in by_first_key.items()}
    count = sum(value < share for value in draws.values())
    chosen = set(sorted(draws, key=draws.__getitem__)[: min(max(count, 1), len(draws) - 1)])
    return {video for video, group in groups.items() if group[0] in chosen}


def shuffled(
    groups: Mapping[str, Group], contents: Mapping[str, str], salt: str
) -> list[list[str]]:
    """Each group's videos, in an order that follows their content, or names where there is none."""
    members = collections.defaultdict(list)
    for video, group in sorted(groups.items()):
        members[group[0]].append(video)
    return sorted(members.values(), key=lambda x: _draw(salt, min(contents[v] or v for v in x)))


def _draw(salt: str, key: str) -> float:
    """A number from 0 to 1, which looks random and depends on nothing else."""
    return int.from_bytes(hashlib.sha256(f"{salt}/{key}".encode()).digest()[:8]) / 2**64
