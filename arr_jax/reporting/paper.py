"""The paper's results, and which of them a run compares with."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from arr_jax.config.defaults import Settings, pretrains, reads_pixels
from arr_jax.evaluation import Metrics
from arr_jax.vocabulary import Vocabulary


class Row(NamedTuple):
    title: str
    metrics: Mapping[str, Metrics]  # As in `results.json`.


def _recalls(action: float, verb: float | None = None, noun: float | None = None) -> dict[str, Any]:
    parts = {"action": action, "verb": verb, "noun": noun}
    return {part: {"mean_top5": value} for part, value in parts.items() if value}


_ENCODERS = {
    "timesformer": _recalls(16.0, 30.8, 31.9),
    "videomae": _recalls(16.1, 31.0, 32.0),
    "vivit": _recalls(15.8, 30.5, 31.4),
}
_FRAMES = {1: 14.8, 2: 15.2, 6: 16.5, 8: 16.8}


def row(settings: Settings, vocabulary: Vocabulary) -> Row | None:
    """The paper's result on the same benchmark, split and anticipation time, if it has one."""
    format, ahead = settings["data.format"], settings["data.anticipation_time"]
    classes = len(vocabulary.actions)
    if not reads_pixels(settings) or settings["data.eval_split"] != "val":
        return None
    if format in ("egtea", "rulstm") and (classes, settings["data.fold"], ahead) == (106, 1, 0.5):
        return Row("Table 3", {"action": {"top1": 43.1, "mean_top1": 35.0}})
    if ahead != 1:
        return None
    if format == "framewise" and "cut_tomato" in vocabulary.actions:
        return Row("Table 4, the mean of five folds", {"action": {"top1": 49.2}})
    return _of_ek100(settings) if format in ("epic", "rulstm") and classes == 3806 else None


def _of_ek100(settings: Settings) -> Row:
    kind, frames = settings["model.encoder.kind"], settings["data.frames_per_clip"]
    if kind in _ENCODERS:
        return Row(f"Table 6, {kind}", _ENCODERS[kind])
    if frames in _FRAMES:
        return Row(f"Table 7, n = {frames}", _recalls(_FRAMES[frames]))
    if "gpt2" in settings["model.decoder.weights"]:
        return Row("Table 5, GPT-2", _recalls(16.0, 30.8, 32.1))
    if pretrains(settings) and settings["pretrain.videos"]:
        return Row("Table 5, with Kinetics", _recalls(16.5, 31.6, 32.3))
    if not (pretrains(settings) or settings["model.decoder.weights"] or settings["init_from"]):
        return Row("Table 5, random", _recalls(14.1, 27.9, 29.6))
    return Row("Table 2", _recalls(16.3, 31.3, 32.0))
