"""A trained run, loaded from its workdir alone."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8
from tqdm.auto import tqdm

from arr_jax.config.experiment import Experiment
from arr_jax.data import timing
from arr_jax.data.crops import Crops
from arr_jax.data.inputs import FeatureInput, LabelInput, PixelInput
from arr_jax.data.sources.features import Features
from arr_jax.data.sources.video import Video
from arr_jax.errors import UserError
from arr_jax.evaluation.calibration import Calibration
from arr_jax.inference.rows import UNKNOWN, Prediction, Rows
from arr_jax.inference.stream import Stream
from arr_jax.models import ARR, CURRENT, Params, abstract, build_model, with_params
from arr_jax.parallel import devices
from arr_jax.parallel.layout import Layout
from arr_jax.runs import Workdir

type Source = Video | Features

_CLIPS_AT_ONCE = 1024


def encode_clip(model: ARR, clip: UInt8[Array, "n h w c"]) -> Float[Array, " d"]:
    return model.encode(clip[None])[0].astype(np.float32)


def decode_window(
    model: ARR,
    features: Float[Array, "t d"],
    observed: Bool[Array, " t"],
    calibration: Calibration | None,
) -> dict[str, Float[Array, "..."]]:
    """Each head's probabilities at the window's last clip."""
    scores = {name: x[0, -1] for name, x in model.predict(features[None], observed[None]).items()}
    return scores | {"soon": calibration(scores["soon"])} if calibration else scores


def is_array(path: Path) -> bool:
    return path.suffix.lower() == ".npy"


def open_sources(experiment: Experiment, run: Workdir, paths: Sequence[Path]) -> list[Source]:
    """Opens files of the kind that the run reads: videos, or `.npy` features."""
    input = experiment.input
    is_stored, are_arrays = isinstance(input, FeatureInput), [is_array(path) for path in paths]
    if isinstance(input, LabelInput) or (is_stored and not all(are_arrays)):
        raise _no_encoder(experiment, run)
    if any(are_arrays) and not is_stored:
        raise UserError(f"{run} was trained on pixels. Give it videos, and not .npy files.")
    opened = input.open_files(paths, input.encoder.width)
    learned = run.provenance().started_from["encoder"]
    for name in opened.videos if is_stored else ():
        if (origin := opened.only([name]).origin) != learned:
            raise UserError(f"{name} holds {origin}, but {run} learned from {learned}.")
    return [opened.videos[str(path)] for path in paths]


class Model:
    """Answers at every moment of a video, on one device, from its centre crop or its features."""

    def __init__(self, experiment: Experiment, run: Workdir) -> None:
        if isinstance(input := experiment.input, LabelInput):
            raise _no_encoder(experiment, run)
        self._experiment, self._run, timeline = experiment, run, experiment.timeline
        self.sampling, self.width = input.sampling, input.encoder.width
        self.horizons = timeline.horizons if timeline else ()
        self.calibration = run.calibration(timeline) if timeline and self.horizons else None
        self.vocabulary = run.vocabulary()
        self.structure = abstract(build_model, experiment.model, input.encoder, self.vocabulary)
        self.params = Layout.single().put_params(run.restore().for_inference(self.structure))
        self.encode = self.compiled(encode_clip)
        self.decode = self.compiled(functools.partial(decode_window, calibration=self.calibration))

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compiles `function(arr, *inputs)`. The result takes just the inputs, and gives NumPy."""

        def call(params: Params, *inputs: Array) -> Any:
            return function(with_params(self.structure, params), *inputs)

        jitted = devices.jit(call)
        return lambda *inputs: jax.device_get(jitted(self.params, *inputs))

    @property
    def actions(self) -> tuple[str, ...]:
        return self.vocabulary.actions

    @property
    def crops(self) -> Crops:
        """How frames are cut. A run on stored features has no use for frames, and says so."""
        if not isinstance(input := self._experiment.input, PixelInput):
            raise _no_encoder(self._experiment, self._run)
        return input.crops

    def stream(self) -> Stream:
        """A new stream, which takes live frames one at a time."""
        return Stream(self.sampling, self.crops, self.encode, self._answerer())

    def predict(self, video: str | os.PathLike[str]) -> list[Prediction]:
        """A row for each moment of a video or, for a run on stored features, of a `.npy` file."""
        paths = [Path(video).expanduser()]
        return list(self.through(*open_sources(self._experiment, self._run, paths)))

    def through(self, source: Source) -> Iterator[Prediction]:
        """Yields the rows of `predict` one at a time."""
        if isinstance(source, Video):
            ends = timing.grid(float(source.times[-1]), self.sampling.clip_seconds)
            rows = self._through_video(source, ends)
        else:
            ends = timing.moments(source.duration, self.sampling.clip_seconds)
            rows = self._through_features(source, ends)
        for row in tqdm(rows, source.path.name, len(ends), False, unit="clip", delay=1):
            yield {"video": str(source.path), **row}

    def _through_video(self, video: Video, ends: Float[np.ndarray, " x"]) -> Iterator[Prediction]:
        """Streams only the clips' own frames."""
        blind = ends[~timing.is_observed(ends - video.start)].tolist()
        times, answer = np.unique(self.sampling.frame_times(ends[len(blind) :])), self._answerer()
        stream = Stream(self.sampling, self.crops, self.encode, answer)
        stream.skip(len(blind))
        t = self.sampling.num_clips
        nothing = np.zeros((t, self.width), np.float32), np.zeros(t, bool)
        pushed = (stream.push(*x) for x in zip(video.each(times), times, strict=True))
        return itertools.chain((answer(time, *nothing) for time in blind), filter(None, pushed))

    def _through_features(
        self, stored: Features, ends: Float[np.ndarray, " x"]
    ) -> Iterator[Prediction]:
        input = FeatureInput(
            sampling=self.sampling, encoder=self._experiment.input.encoder, videos={"": stored}
        )
        answer, back = self._answerer(), self.sampling.steps_back
        for first in range(0, len(ends), _CLIPS_AT_ONCE):
            own = ends[first : first + _CLIPS_AT_ONCE]
            times = np.arange(first - back[0], first + len(own)) * self.sampling.clip_seconds
            features, observed = input.vectors("", times), input.is_observed("", times)
            for last, time in enumerate(own.tolist(), start=back[0]):
                yield answer(time, features[last - back], observed[last - back])

    def _answerer(self) -> Callable[[float, np.ndarray, np.ndarray], Prediction]:
        """A function from each moment's time and window, in order, to its row."""
        rows = Rows(self.actions, self.horizons, self.calibration)

        def answer(time: float, features: np.ndarray, observed: np.ndarray) -> Prediction:
            row = rows(time, self.decode(features, observed))
            if row[CURRENT.name] and not observed[-1]:
                row[CURRENT.name] = [{"action": UNKNOWN, "probability": 1.0}]
            return row

        return answer


def _no_encoder(experiment: Experiment, run: Workdir) -> UserError:
    kind = experiment.input.encoder.kind
    predicts = "It predicts on .npy files. For video, train" if kind == "features" else "Train"
    return UserError(
        f"{run} was trained on {kind}, so it has no encoder for video. "
        f"{predicts} one with data.input=video; model.encoder.trains=none keeps that cheap."
    )
