"""Scores discovered sub-actions, under one matching of nodes to labels for the whole set."""

import numpy as np
from jaxtyping import Int
from scipy.optimize import linear_sum_assignment

_LEAST_SHARE = 0.2  # A node is in use if it has this share of an even split of the frames.


def match(nodes: Int[np.ndarray, " x"], labels: Int[np.ndarray, " x"]) -> dict[int, int]:
    """Matches nodes to labels one to one, by the Hungarian method. Some nodes may get none."""
    overlap = np.zeros((nodes.max() + 1, labels.max() + 1), int)
    np.add.at(overlap, (nodes, labels), 1)
    rows, columns = linear_sum_assignment(overlap, maximize=True)
    return dict(zip(rows.tolist(), columns.tolist(), strict=True))


def mof_and_miou(nodes: Int[np.ndarray, " x"], labels: Int[np.ndarray, " x"]) -> dict[str, float]:
    """The share of frames that are right, and the mean IoU of the labels present, in percent."""
    matched = match(nodes, labels)
    named = np.array([matched.get(node, -1) for node in range(nodes.max() + 1)])[nodes]
    masks = ((named == label, labels == label) for label in np.unique(labels))
    ious = [np.sum(found & true) / np.sum(found | true) for found, true in masks]
    return {"mof": 100 * float(np.mean(named == labels)), "miou": 100 * float(np.mean(ious))}


def nodes_used(nodes: Int[np.ndarray, " x"], count: int) -> int:
    return int(np.sum(np.bincount(nodes) >= _LEAST_SHARE * len(nodes) / count))
