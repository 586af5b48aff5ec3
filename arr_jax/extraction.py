"""Runs a frozen encoder over whole videos, once, and keeps the features in the cache."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import logging
import shutil
from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path

import jax
import numpy as np
from einops import rearrange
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
from arr_jax.data.sources.media import Pixels, file_fingerprint, files
from arr_jax.data.sources.video import Video
from arr_jax.errors import UserError, raise_problems
from arr_jax.files import replacing, write_json
from arr_jax.models.arr import ARR
from arr_jax.models.encoders.registry import build_encoder
from arr_jax.models.freezing import compress
from arr_jax.models.params import Params, abstract, get_params, with_params
from arr_jax.parallel import hosts
from arr_jax.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_SETTINGS = ["data.frames_per_clip", "data.short_side", "data.crop_size", "model.encoder.int8"]
_SETTINGS += ["model.encoder.heads", "model.encoder.adapter_scale"]  # No weight's shape shows them.

_FRAMES_A_WINDOW = 32
_FILES_AT_ONCE = 2000  # An open video holds its timestamps in memory.

Piece = tuple[Path, Float[np.ndarray, " clips"]]  # A video, and the ends of some of its clips.


@dataclasses.dataclass(frozen=True)
class Extractor:
    """Encodes the centre crop of the clips that end at each multiple of `data.feature_interval`."""

    config: ConfigDict
    model: ARR
    params: Params  # The encoder's.
    manifest: Manifest

    @classmethod
    def of(cls, config: ConfigDict, start: weights.Start) -> "Extractor":
        given = {name.removeprefix("encoder."): x for name, x in start.params.items()}
        bound = with_params(abstract(build_encoder, build.encoder(config), "float32"), given)
        model = abstract(ARR, build.model_config(config), bound.frozen_config(), Vocabulary(()))
        like = {name: x for name, x in get_params(model).items() if name.startswith("encoder.")}
        params = weights.fit_frames({name: start.params[name] for name in like}, like)
        interval, spacing = build.feature_interval(config), build.sampling(config).clip_seconds
        settings = [interval, spacing, model.dtype, *(config[key] for key in _SETTINGS)]
        digest = hashlib.sha256(repr(settings).encode())
        for name, value in sorted(params.items()):
            unsigned_zeros = np.asarray(value) + 0.0  # A seed picks the signs of initial zeros.
            digest.update(f"{name} {value.shape}".encode() + unsigned_zeros.tobytes())
        key = digest.hexdigest()[:24]
        manifest = Manifest(interval, start.origin["encoder"], tuple(start.seen_videos), key)
        return cls(config, model, params, manifest)

    def features(self, videos: Mapping[str, Pixels]) -> dict[str, Features]:
        """Each video's features, computing those that the cache lacks."""
        paths = {name: self._path(video.fingerprint()) for name, video in videos.items()}

        def compute(names: Sequence[str]) -> None:
            if missing := {paths[name]: videos[name] for name in names if not paths[name].exists()}:
                logger.info("Computing the features of %d of the videos.", len(missing))
                raise_problems(list(self._compute(missing).values()))

        hosts.share_out(compute, sorted(videos))
        return {name: clip_features(path, self.manifest) for name, path in paths.items()}

    def features_of_files(
        self, sources: Mapping[str, Path], skipped: dict[str, str]
    ) -> dict[str, Features]:
        """The same for any number of video files, of which the broken ones are `skipped`."""

        def open_video(key: str) -> Video | str:
            try:
                return Video(sources[key])
            except UserError as error:
                return str(error)

        paths = {key: self._path(file_fingerprint(source)) for key, source in sources.items()}
        problems: dict[Path, str] = {}

        def compute(share: Sequence[str]) -> None:
            missing = [key for key in share if not (paths[key] in problems or paths[key].exists())]
            for start in range(0, len(missing), _FILES_AT_ONCE):
                keys = missing[start : start + _FILES_AT_ONCE]
                logger.info("Computing features: %d files are left.", len(missing) - start)
                videos = in_background(open_video, keys, build.threads(self.config))
                opened = {paths[key]: video for key, video in zip(keys, videos, strict=True)}
                problems.update({path: x for path, x in opened.items() if isinstance(x, str)})
                problems.update(
                    self._compute({p: x for p, x in opened.items() if isinstance(x, Video)})
                )

        hosts.share_out(compute, sorted(paths))
        skipped |= {str(sources[key]): problems[p] for key, p in paths.items() if p in problems}
        return {k: clip_features(p, self.manifest) for k, p in paths.items() if p not in problems}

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
        if not hosts.is_main():
            return
        write_json(output / MANIFEST, dataclasses.asdict(self.manifest))
        for name, place in places.items():
            with replacing(place) as partial:
                shutil.copyfile(features[name].path, partial)

    def _path(self, fingerprint: str) -> Path:
        folder = loading.cache(self.config) / f"features-v{FORMAT_VERSION}" / self.manifest.key
        return folder / f"{fingerprint}.npy"

    def _compute(self, videos: Mapping[Path, Pixels]) -> dict[Path, str]:
        """Stores each video's features at its path. Returns why any could not be read."""
        problems: dict[Path, str] = {}
        size = self._encode.clips_at_once
        with contextlib.closing(self._clips(videos, problems)) as clips:
            batches = iter(lambda: list(itertools.islice(clips, size)), [])
            encoded = (
                (path, feature)
                for batch in batches
                for (path, _), feature in zip(
                    batch, self._encode([x for _, x in batch]), strict=True
                )
            )
            for path, group in itertools.groupby(encoded, key=lambda pair: pair[0]):
                values = np.array([feature for _, feature in group])
                if path not in problems:
                    with replacing(path, shared=True) as partial, partial.open("wb") as file:
                        np.save(file, values)
        return problems

    def _clips(
        self, videos: Mapping[Path, Pixels], problems: dict[Path, str]
    ) -> Generator[tuple[Path, UInt8[np.ndarray, "n h w c"]]]:
        config, k = self.config, self._encode.clips_a_window
        crops = Crops(config.data.short_side, config.data.crop_size, count=1)
        reader = PixelClips(videos, build.sampling(config), crops, random_crop=False)
        grids = {p: timing.grid(v.duration, self.manifest.interval) for p, v in videos.items()}
        pieces = [(p, ends[i : i + k]) for p, ends in grids.items() for i in range(0, len(ends), k)]

        def read(piece: Piece) -> Iterable[UInt8[np.ndarray, "n h w c"]]:
            try:
                return reader.pixels(*piece)[0]
            except UserError as error:
                problems.setdefault(piece[0], str(error))
                return []

        ahead, total = 2 * self._encode.clips_at_once // k, sum(map(len, grids.values()))
        with (
            contextlib.closing(in_background(read, pieces, build.threads(config), ahead)) as done,
            tqdm(desc="extract", total=total, unit="clip", mininterval=1) as bar,
        ):
            for (path, ends), clips in zip(pieces, done, strict=True):
                yield from ((path, clip) for clip in clips)
                bar.update(len(ends))

    @functools.cached_property
    def _encode(self) -> "_Encoder":
        return _Encoder(self.config, self.model, self.params)


class _Encoder:
    """The compiled encoder. For each window of a micro-batch, it takes the paper's 32 frames."""

    def __init__(self, config: ConfigDict, model: ARR, params: Params) -> None:
        self._layout = build.layout(config, local=True)
        self._params = self._layout.put_params(compress(model, params))
        self.clips_a_window = max(_FRAMES_A_WINDOW // config.data.frames_per_clip, 1)
        self.clips_at_once = self.clips_a_window * self._layout.micro_batch_size

        @functools.partial(jax.jit, compiler_options=self._layout.compiler_options)
        def encode(params: Params, pixels: UInt8[Array, "1 b k n h w c"]) -> Float[Array, "b k d"]:
            return jax.vmap(with_params(model, get_params(model) | params).encode)(pixels[0])

        self._encode = encode

    def __call__(self, clips: list[UInt8[np.ndarray, "n h w c"]]) -> Float[np.ndarray, "x d"]:
        padded = np.array(clips + clips[:1] * (self.clips_at_once - len(clips)))
        batch = self._layout.put_batch(
            rearrange(padded, "(b k) ... -> b k ...", k=self.clips_a_window)
        )
        features = np.asarray(self._encode(self._params, batch), np.float32)
        return rearrange(features, "b k d -> (b k) d")[: len(clips)]
