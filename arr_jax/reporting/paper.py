"""The paper's figures, and which of them a run compares with."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from arr_jax.config import pretrains, reads_pixels
from arr_jax.vocabulary import Vocabulary


class Row(NamedTuple):
    title: str
    figures: Mapping[str, Mapping[str, float]]  # As in `results.json`.


def _recalls(action: float, verb: float | None = None, noun: float | None = None) -> dict[str, Any]:
    parts = {"action": action, "verb": verb, "noun": noun}
    return {part: {"mean_top5": value} for part, value in parts.items() if value}


_ENCODERS = {
    "timesformer": _recalls(16.0, 30.8, 31.9),
    "videomae": _recalls(16.1, 31.0, 32.0),
    "vivit": _recalls(15.8, 30.5, 31.4),
}
_FRAMES = {1: 14.8, 2: 15.2, 6: 16.5, 8: 16.8}


def row(config: ConfigDict, vocabulary: Vocabulary) -> Row | None:
    """None but for a benchmark's validation split, from video, as far ahead as the paper looks."""
    data, classes = config.data, len(vocabulary.actions)
    if not reads_pixels(config) or data.eval_split != "val":
        return None
    if data.format in ("egtea", "rulstm") and (classes, data.fold, data.anticipation_time) == (
        106,
        1,
        0.5,
    ):
        return Row("Table 3", {"action": {"top1": 43.1, "mean_top1": 35.0}})
    if data.anticipation_time != 1:
        return None
    if data.format == "framewise" and "cut_tomato" in vocabulary.actions:
        return Row("Table 4, the mean of five folds", {"action": {"top1": 49.2}})
    return _of_ek100(config) if data.format in ("epic", "rulstm") and classes == 3806 else None


def _of_ek100(config: ConfigDict) -> Row:
    kind, frames = config.model.encoder.kind, config.data.frames_per_clip
    if kind in _ENCODERS:
        return Row(f"Table 6, {kind}", _ENCODERS[kind])
    if frames in _FRAMES:
        return Row(f"Table 7, n = {frames}", _recalls(_FRAMES[frames]))
    if "gpt2" in config.model.decoder.weights:
        return Row("Table 5, GPT-2", _recalls(16.0, 30.8, 32.1))
    if pretrains(config) and config.pretrain.videos:
        return Row("Table 5, with Kinetics", _recalls(16.5, 31.6, 32.3))
    if not (pretrains(config) or config.model.decoder.weights or config.init_from):
        return Row("Table 5, random", _recalls(14.1, 27.9, 29.6))
    return Row("Table 2", _recalls(16.3, 31.3, 32.0))
