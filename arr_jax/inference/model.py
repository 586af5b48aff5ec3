"""A trained run, loaded from its workdir alone."""

import itertools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8
from tqdm.auto import tqdm

from arr_jax.config.experiment import Experiment
from arr_jax.data import timing
from arr_jax.data.inputs import PixelInput
from arr_jax.data.sources.video import Video, open_videos
from arr_jax.errors import UserError
from arr_jax.inference.stream import Prediction, Stream
from arr_jax.models import ARR, CURRENT, Params, abstract, with_params
from arr_jax.parallel import devices
from arr_jax.runs import Workdir

UNKNOWN = "unknown"
LISTED = 5


def encode_clip(model: ARR, clip: UInt8[Array, "n h w c"]) -> Float[Array, " d"]:
    return model.encode(clip[None])[0].astype(np.float32)


def decode_window(
    model: ARR, features: Float[Array, "t d"], observed: Bool[Array, " t"]
) -> dict[str, Float[Array, " classes"]]:
    """Each head's probabilities at the window's last clip."""
    return {name: x[0, -1] for name, x in model.predict(features[None], observed[None]).items()}


class Model:
    """Predicts the current and the next action, on one device, from the centre crop of a video."""

    def __init__(self, experiment: Experiment, run: Workdir) -> None:
        if not isinstance(input := experiment.input, PixelInput):
            raise UserError(
                f"{run} was trained on {input.encoder.kind}, so it has no encoder for video. "
                "Train one with data.input=video; model.encoder.trains=none keeps that cheap."
            )
        self.sampling, self.crops, self.width = input.sampling, input.crops, input.encoder.width
        self.vocabulary = run.vocabulary()
        self.structure = abstract(ARR, experiment.model, input.encoder, self.vocabulary)
        self._layout = devices.Layout.single()
        self.params = self._layout.put_params(run.restore().for_inference(self.structure))
        self.encode, self.decode = self.compiled(encode_clip), self.compiled(decode_window)

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Compiles `function(arr, *inputs)`. The result takes just the inputs, and gives NumPy."""

        def call(params: Params, *inputs: Array) -> Any:
            return function(with_params(self.structure, params), *inputs)

        jitted = jax.jit(call, compiler_options=self._layout.compiler_options)
        return lambda *inputs: jax.device_get(jitted(self.params, *inputs))

    @property
    def actions(self) -> tuple[str, ...]:
        return self.vocabulary.actions

    def stream(self) -> Stream:
        """A new stream, which takes live frames one at a time."""
        return Stream(self.sampling, self.crops, self.encode, self._ranked)

    def predict(self, video: str | os.PathLike[str]) -> list[Prediction]:
        """The current and the next action at the end of each clip of a video."""
        return list(self.through(*open_videos([Path(video).expanduser()])))

    def through(self, video: Video) -> Iterator[Prediction]:
        """Yields the rows of `predict` one at a time. Only the clips' own frames are streamed."""
        ends = timing.grid(float(video.times[-1]), self.sampling.clip_seconds)
        blind = ends[~timing.is_observed(ends - video.start)].tolist()
        times, stream = np.unique(self.sampling.frame_times(ends[len(blind) :])), self.stream()
        stream.skip(len(blind))
        pushed = (stream.push(*x) for x in zip(video.each(times), times, strict=True))
        rows = itertools.chain(map(self._before_the_picture, blind), filter(None, pushed))
        for row in tqdm(rows, video.path.name, len(ends), False, unit="clip", delay=1):
            yield {"video": str(video.path), **row}

    def _before_the_picture(self, time: float) -> Prediction:
        """The row for a time at which there is nothing to see yet."""
        t = self.sampling.num_clips
        row = self._ranked(np.zeros((t, self.width), np.float32), np.zeros(t, bool))
        current = [{"action": UNKNOWN, "probability": 1.0}] if row[CURRENT.name] else []
        return {"time": round(time, 6), **row, CURRENT.name: current}

    def _ranked(
        self, features: Float[np.ndarray, "t d"], observed: Bool[np.ndarray, " t"]
    ) -> Prediction:
        names = (*self.actions, UNKNOWN)
        row: Prediction = {CURRENT.name: []}  # A model need not recognise.
        for head, scores in self.decode(features, observed).items():
            order = np.argsort(-scores, kind="stable")[:LISTED].tolist()
            best = ((names[i], round(float(scores[i]), 6)) for i in order)
            row[head] = [{"action": action, "probability": chance} for action, chance in best]
        return row
