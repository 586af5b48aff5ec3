"""A trained run, loaded from its workdir alone."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8
from tqdm.auto import tqdm

from arr_jax import build, weights
from arr_jax.config import reads_pixels
from arr_jax.data import timing
from arr_jax.data.crops import Crops
from arr_jax.data.sources.video import Video, open_videos
from arr_jax.errors import UserError
from arr_jax.inference.stream import Prediction, Stream
from arr_jax.models.arr import ARR
from arr_jax.models.freezing import compress
from arr_jax.models.heads import CURRENT
from arr_jax.models.params import Params, with_params
from arr_jax.parallel import devices
from arr_jax.workdir import Workdir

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
    def __init__(self, run: Workdir) -> None:
        run.require_checkpoint()
        self.config, self.vocabulary = run.config(), run.vocabulary()
        if not reads_pixels(self.config):
            raise UserError(
                f"{run} was trained on {self.config.data.input}, so it has no encoder for video. "
                "Train one with data.input=video; model.encoder.trains=none keeps that cheap."
            )
        devices.keep_compilations()
        self.sampling = build.sampling(self.config)
        self.crops = Crops(self.config.data.short_side, self.config.data.crop_size, count=1)
        self.structure = build.model(self.config, self.vocabulary)
        self._layout = layout = devices.Layout.single()
        trained, frozen = weights.stored_weights(run)
        self.params = layout.put_params(compress(self.structure, trained | frozen))
        self.encode, self.decode = self.compiled(encode_clip), self.compiled(decode_window)

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function(arr, *inputs)` as a function of the inputs, from and to NumPy."""

        def call(params: Params, *inputs: Array) -> Any:
            return function(with_params(self.structure, params), *inputs)

        jitted = jax.jit(call, compiler_options=self._layout.compiler_options)
        return lambda *inputs: jax.device_get(jitted(self.params, *inputs))

    @property
    def actions(self) -> tuple[str, ...]:
        return self.vocabulary.actions

    def stream(self) -> Stream:
        return Stream(self.sampling, self.crops, self.encode, self._ranked)

    def predict(self, video: str | os.PathLike[str]) -> list[Prediction]:
        """The current and the next action at the end of each clip of a video."""
        return list(self.through(*open_videos([Path(video).expanduser()])))

    def through(self, video: Video) -> Iterator[Prediction]:
        """The same, one at a time. It streams just the frames that the clips need."""
        ends = timing.grid(float(video.times[-1]), self.sampling.clip_seconds)
        times, stream = np.unique(self.sampling.frame_times(ends)), self.stream()
        pushed = (stream.push(*x) for x in zip(video.each(times), times, strict=True))
        for row in tqdm(
            filter(None, pushed), video.path.name, len(ends), False, unit="clip", delay=1
        ):
            yield {"video": str(video.path), **row}

    def _ranked(
        self, features: Float[np.ndarray, "t d"], observed: Bool[np.ndarray, " t"]
    ) -> Prediction:
        names = (*self.actions, UNKNOWN)
        row: Prediction = {CURRENT.name: []}  # A model need not recognise.
        for head, scores in self.decode(features, observed).items():
            order = np.argsort(-scores, kind="stable")[:LISTED].tolist()
            row[head] = [
                {"action": names[i], "probability": round(float(scores[i]), 6)} for i in order
            ]
        return row
