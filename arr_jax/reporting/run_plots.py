"""A finished run's plots. A notebook can call each, and `report` shows them all."""

import dataclasses
import functools
import itertools
import json
from collections.abc import Iterable

import numpy as np
from jaxtyping import Float, Int, UInt8

from arr_jax.config.experiment import Experiment
from arr_jax.data import loading
from arr_jax.data.inputs import PixelInput
from arr_jax.data.segments import Segment
from arr_jax.errors import UserError
from arr_jax.evaluation import Predictions, alerts, metrics
from arr_jax.evaluation.moments import Moments
from arr_jax.inference.model import Model
from arr_jax.reporting import plots, timeline_plots
from arr_jax.reporting.plots import Figure
from arr_jax.runs import Workdir

_MOST_CLASSES, _MOST_CLIPS = 30, 8


class RunPlots:
    def __init__(self, experiment: Experiment, run: Workdir) -> None:
        self._experiment, self._run, self._actions = experiment, run, run.vocabulary().actions

    def curves(self) -> Figure:
        """The losses of each stage."""
        root = self._run.path
        folders = {"pre-training": root / "pretrain", "adapting": root / "adapt", "training": root}
        logs = {stage: folder / "metrics.jsonl" for stage, folder in folders.items()}
        texts = {stage: path.read_text() for stage, path in logs.items() if path.exists()}
        # What follows the last line end is still being written.
        whole = {stage: text.split("\n")[:-1] for stage, text in texts.items() if "\n" in text}
        stages = {stage: list(map(json.loads, lines)) for stage, lines in whole.items()}
        if not stages:
            raise UserError("the run has logged no step yet.")
        return plots.curves(stages)

    def recall(self) -> Figure:
        """The most frequent actions' recall and precision, from scores that are not adjusted."""
        labels, k = self._predictions.labels, int(self._experiment.score.headline[-1])
        hits = metrics.ranks(self._predictions.probabilities, labels) < k
        guesses, shown = self._predictions.probabilities.argmax(axis=1), self._frequent
        titles = [f"({np.sum(labels == c)}) {self._actions[c]}" for c in shown]
        recall = [100 * hits[labels == c].mean() for c in shown]
        precision = [
            100 * np.sum(labels[guesses == c] == c) / max(np.sum(guesses == c), 1) for c in shown
        ]
        panels = {f"top-{k} recall, in percent": recall, "top-1 precision, in percent": precision}
        return plots.bars(titles, panels)

    def confusion(self) -> Figure:
        """What the best guess was, for the targets of each of the most frequent actions."""
        guesses = self._predictions.probabilities.argmax(axis=1)
        pairs = zip(self._predictions.labels, guesses, strict=True)
        return self._shares(pairs, "the next action", "the best guess")

    def transitions(self) -> Figure:
        """The paper's figure 2: what follows each action, among the scored targets."""
        neighbours = itertools.pairwise(sorted(self._predictions.targets))
        pairs = ((a.action, b.action) for a, b in neighbours if a.video == b.video)
        return self._shares(pairs, "action", "the next action")

    def timelines(self) -> Figure:
        """The truth, `current`, `soon` and the alerts through each scored video."""
        moments, spec = self._moments, self._experiment.timeline
        assert spec
        calibration = self._run.calibration(spec)
        given = calibration.each_threshold(self._actions), calibration.horizon
        raised = alerts.raised(moments, *given) if spec.horizons else None
        return timeline_plots.timelines(moments, self._actions, calibration.horizon, raised)

    def reliability(self) -> Figure:
        """Whether the events to which `soon` gave a probability happened that often."""
        if not self._moments.horizons.size:
            raise UserError("the run has no data.horizons.")
        return timeline_plots.reliability(self._moments)

    def examples(self, count: int = 3) -> Figure:
        """The paper's figure 6: right and wrong predictions, with each clip's last frame."""
        rows = {}
        for number, (target, guess, probability) in enumerate(self._chosen(count), start=1):
            came = self._actions[target.action]
            verdict = "right" if guess == target.action else f"wrong, as {came} came"
            where, said = f"{target.video} at {target.start:.1f} s", self._actions[guess]
            title = f"{number}. {where}: {said} ({probability:.0%}) is {verdict}"
            rows[title] = list(self._window(target)[:, -1])
        return plots.frame_rows(rows)

    def attention(self, count: int = 1) -> Figure:
        """The paper's figure 7: where the last layer looks, in the last clip before a target."""
        if self._experiment.settings["model.encoder.kind"] != "aim":
            raise UserError("attention is drawn only for the aim encoder.")
        targets = [target for target, _, _ in self._chosen(count)]
        clips = np.array([self._window(target)[-1] for target in targets])
        model = Model(self._experiment, self._run)
        heat = model.compiled(lambda arr, x: arr.encoder.last_attention(x))(clips)
        numbered = enumerate(targets, start=1)
        titles = [f"{i}. {s.video}, before {self._actions[s.action]}" for i, s in numbered]
        return plots.frame_rows(dict(zip(titles, clips, strict=True)), list(heat))

    def _shares(self, pairs: Iterable[tuple[int, int]], rows: str, columns: str) -> Figure:
        """How each frequent action's pairs divide among the frequent actions."""
        places = {action: i for i, action in enumerate(self._frequent)}
        counts = np.zeros((len(places), len(places) + 1))  # The last column is any other action.
        for first, second in pairs:
            if first in places:
                counts[places[first], places.get(second, -1)] += 1
        shares = 100 * counts[:, :-1] / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        return plots.matrix(shares, [self._actions[c] for c in places], rows, columns)

    @functools.cached_property
    def _moments(self) -> Moments:
        if not ((results := self._run.results()) and results.timeline):
            raise UserError("the run has no scores at every moment. That needs train.moments=all.")
        return Moments.load(self._run.moments(results.split))

    @functools.cached_property
    def _predictions(self) -> Predictions:
        if not ((results := self._run.results()) and results.action):
            raise UserError("the run has no scores on labelled targets. Run evaluate.")
        return Predictions.load(self._run.scores(results.split), self._run.vocabulary())

    @functools.cached_property
    def _frequent(self) -> list[int]:
        counts = np.bincount(self._predictions.labels)
        return [c for c in np.argsort(-counts, kind="stable")[:_MOST_CLASSES].tolist() if counts[c]]

    def _chosen(self, count: int) -> list[tuple[Segment, int, float]]:
        """Examples of right and then of wrong predictions, as (target, guess, probability)."""
        scores, targets = self._predictions.probabilities, self._predictions.targets
        guesses = scores.argmax(axis=1)
        seen = np.array([len(self._observed_ends(target)) for target in targets])
        right = guesses == self._predictions.labels
        rows = [row for group in (right, ~right) for row in _fullest(seen * group, count)]
        if not rows:
            raise UserError("no scored target has any video before it.")
        return [(targets[i], guesses[i], scores[i, guesses[i]]) for i in rows]

    def _window(self, target: Segment) -> UInt8[np.ndarray, "t n h w c"]:
        """The last few observed clips before a target."""
        return self._input.centre(target.video, self._observed_ends(target)[-_MOST_CLIPS:])

    def _observed_ends(self, target: Segment) -> Float[np.ndarray, " t"]:
        if target.video not in self._input.videos:
            raise UserError(f"the annotations no longer have {target.video}.")
        ends = self._input.sampling.clip_ends(target.start)
        return ends[self._input.is_observed(target.video, ends)]

    @functools.cached_property
    def _input(self) -> PixelInput:
        if not isinstance(input := self._experiment.input, PixelInput):
            raise UserError(f"the run read {input.encoder.kind}, so it has no frames to show.")
        data = loading.dataset(self._experiment.data, input, self._run.past(goes_on=True))
        return dataclasses.replace(input, videos=data.input.videos)


def _fullest(clips: Int[np.ndarray, " targets"], count: int) -> list[int]:
    """Up to `count` evenly spread targets, of those with the most `clips` and at least one."""
    least = max(np.sort(clips)[-count:][0], 1)
    parts = np.array_split(np.flatnonzero(clips >= least), count)
    return [int(part[len(part) // 2]) for part in parts if len(part)]
