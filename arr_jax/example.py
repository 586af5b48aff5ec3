"""What the data pipeline hands to the model."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

NO_LABEL = -1
"""The label of a position that stays out of the losses."""


class Example(NamedTuple):
    """`k` distinct clips of one video, and `m` windows of `t` positions that index into them.

    The encoder runs once a clip and the decoder once a window. A batch is an `Example` with
    leading axes, and an example of zeros is padding.
    """

    clips: Shaped[np.ndarray, "*b k clip"]  # A clip is uint8 [n h w c], a feature [d] or a label.
    windows: Int[np.ndarray, "*b m t"]
    observed: Bool[np.ndarray, "*b m t"]  # False where a clip ends before its video starts.
    labels: dict[str, Shaped[np.ndarray, "*b m t"]]  # Under the name of each head.
    real: Bool[np.ndarray, "*b m"]  # False for windows that are padding.


class Stretch(NamedTuple):
    """`t` consecutive clips of one video, for a model that answers at every moment."""

    clips: Shaped[np.ndarray, "*b t clip"]
    observed: Bool[np.ndarray, "*b t"]
    answered: Bool[np.ndarray, "*b t"]  # False for padding, and for clips that are only history.
    labels: dict[str, Shaped[np.ndarray, "*b t"]]  # Those of `soon` have an axis of classes too.


class Steps(NamedTuple):
    """A window of unlabelled video, for pre-training."""

    features: Float[np.ndarray, "*b t d"]  # z_1, ..., z_t
    real: Bool[np.ndarray, "*b"]


class Frames(NamedTuple):
    """`f` embedded frames from each of `i` action instances, for the Node Attention Module."""

    anchors: Float[np.ndarray, "*b i f d"]
    positives: Float[np.ndarray, "*b i f d"]  # Likely to share their anchors' sub-action.
    background: Float[np.ndarray, "*b x d"]  # Empty if the data has no background.
    real: Bool[np.ndarray, "*b"]
