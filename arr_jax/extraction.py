"""Runs a frozen encoder over whole videos, once, and keeps the features in the cache."""

import contextlib
import dataclasses
import hashlib
import itertools
import logging
import shutil
from collections.abc import Generator, Mapping
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array, Float, UInt8
from ml_collections import ConfigDict
from tqdm.auto import tqdm

from arr_jax import build, loading, weights
from arr_jax.data import timing
from arr_jax.data.clips import PixelClips
from arr_jax.data.crops import Crops
from arr_jax.data.dataset import Dataset
from arr_jax.data.pipeline import in_background
from arr_jax.data.sources.features import (
    FORMAT_VERSION,
    MANIFEST,
    Features,
    Manifest,
    clip_features,
    find_manifest,
)
from arr_jax.data.sources.media import Pixels, files
from arr_jax.errors import UserError
from arr_jax.files import replacing, write_json
from arr_jax.models import aim
from arr_jax.models.arr import ARR
from arr_jax.models.params import Params, with_params

logger = logging.getLogger(__name__)

_SETTINGS = ["data.frames_per_clip", "data.short_side", "data.crop_size"]
_SETTINGS += ["model.encoder.heads", "model.encoder.adapter_scale"]  # No weight's shape shows them.

Piece = tuple[str, Float[np.ndarray, " clips"]]  # A video, and the ends of some of its clips.


@dataclasses.dataclass(frozen=True)
class Extractor:
    """Encodes the centre crop of the clips that end at each multiple of `data.feature_interval`."""

    config: ConfigDict
    model: ARR
    params: Params  # The encoder's.
    manifest: Manifest

    @classmethod
    def of(cls, config: ConfigDict, model: ARR, start: weights.Start) -> "Extractor":
        params = {name: x for name, x in start.params.items() if name.startswith("encoder.")}
        spacing = build.sampling(config).clip_seconds
        interval = config.data.feature_interval or spacing / 2
        settings = [interval, spacing, model.config.dtype, *(config[key] for key in _SETTINGS)]
        digest = hashlib.sha256(repr(settings).encode())
        for name, value in sorted(aim.effective_params(params).items()):
            unsigned_zeros = np.asarray(value) + 0.0  # A seed picks the signs of initial zeros.
            digest.update(f"{name} {value.shape}".encode() + unsigned_zeros.tobytes())
        key = digest.hexdigest()[:24]
        manifest = Manifest(interval, start.origin["encoder"], tuple(start.seen_videos), key)
        return cls(config, model, params, manifest)

    def features(self, videos: Mapping[str, Pixels]) -> dict[str, Features]:
        """Each video's features, computing those that the cache lacks."""
        folder = loading.cache(self.config) / f"features-v{FORMAT_VERSION}" / self.manifest.key
        paths = {name: folder / f"{video.fingerprint()}.npy" for name, video in videos.items()}
        if missing := {name: videos[name] for name, path in paths.items() if not path.exists()}:
            logger.info("Computing the features of %d of the videos into %s.", len(missing), folder)
            with contextlib.closing(self._encode(missing)) as encoded:
                for name, pieces in itertools.groupby(encoded, key=lambda pair: pair[0]):
                    values = np.concatenate([piece for _, piece in pieces])
                    with replacing(paths[name], shared=True) as partial, partial.open("wb") as file:
                        np.save(file, values)
        return {name: clip_features(path, self.manifest) for name, path in paths.items()}

    def export(self, data: Dataset, output: Path) -> None:
        """Copies every video's features to `output`, under the names that the annotations use."""
        places = {name: output / f"{data.spellings[name].path}.npy" for name in data.videos}
        if len(set(places.values())) < len(places):
            raise UserError("two videos differ only in their extension. Rename one of them.")
        output.mkdir(parents=True, exist_ok=True)
        theirs = find_manifest(output)
        if (theirs is None or theirs.key != self.manifest.key) and any(files(output, [".npy"])):
            raise UserError(f"{output} already holds other features. Choose another --output.")
        features = self.features(loading.prepared(self.config, data).videos)
        write_json(output / MANIFEST, dataclasses.asdict(self.manifest))
        for name, place in places.items():
            with replacing(place) as partial:
                shutil.copyfile(features[name].path, partial)

    def _encode(
        self, videos: Mapping[str, Pixels]
    ) -> Generator[tuple[str, Float[np.ndarray, "x d"]]]:
        """Yields the videos' features in order, a window's worth of clips at a time."""
        config, layout, k = self.config, build.layout(self.config), self.config.data.num_clips
        crops = Crops(config.data.short_side, config.data.crop_size, count=1)
        clips = PixelClips(videos, build.sampling(config), crops, random_crop=False)
        grids = {n: timing.grid(v.duration, self.manifest.interval) for n, v in videos.items()}
        pieces = [(n, ends[i : i + k]) for n, ends in grids.items() for i in range(0, len(ends), k)]

        def read(piece: Piece) -> UInt8[np.ndarray, "k n h w c"]:
            (centre,) = clips.pixels(piece[0], np.resize(piece[1], k))  # Repeats pad it.
            return centre

        @jax.jit
        def encode(params: Params, pixels: UInt8[Array, "1 b k n h w c"]) -> Float[Array, "b k d"]:
            within = {name.removeprefix("encoder."): x for name, x in params.items()}
            return jax.vmap(with_params(self.model.encoder, within))(pixels[0])

        params = weights.place_frozen(self.params, self.model, layout)
        size, total = layout.micro_batch_size, sum(map(len, grids.values()))
        pixels = in_background(read, pieces, build.threads(config), ahead=2 * size)
        bar = tqdm(desc="extract", total=total, unit="clip", mininterval=1)
        with contextlib.closing(pixels), bar:
            for start in range(0, len(pieces), size):
                batch = layout.place(np.array(list(itertools.islice(pixels, size))))
                encoded = np.asarray(encode(params, batch), np.float32)
                for slot, (name, ends) in enumerate(pieces[start : start + size]):
                    bar.update(len(ends))
                    yield name, encoded[slot, : len(ends)]
