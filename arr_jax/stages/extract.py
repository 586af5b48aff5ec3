"""The stage that runs a frozen encoder over whole videos, once, and caches the features."""

import collections
import contextlib
import dataclasses
import functools
import hashlib
import itertools
import logging
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from einops import rearrange
from jaxtyping import Float, UInt8
from tqdm.auto import tqdm

from arr_jax import models
from arr_jax.config.experiment import ExtractSpec
from arr_jax.data import timing
from arr_jax.data.background import in_background, useful
from arr_jax.data.footage import Corpus
from arr_jax.data.inputs import Ends, FeatureInput, Input, PixelInput
from arr_jax.data.sources.feature_cache import FeatureCache
from arr_jax.data.sources.features import Features
from arr_jax.data.sources.frames import Frames
from arr_jax.data.sources.manifest import Manifest
from arr_jax.data.sources.media import Pixels, file_fingerprint
from arr_jax.data.sources.video import Video
from arr_jax.data.windows import Windows
from arr_jax.errors import UserError, raise_problems
from arr_jax.models import Params, abstract, build_encoder, get_params, with_params
from arr_jax.parallel import hosts
from arr_jax.parallel.devices import compute_dtype
from arr_jax.parallel.layout import Layout
from arr_jax.parallel.mapping import Mapped
from arr_jax.runs.weights import Weights, fit_frames

logger = logging.getLogger(__name__)

_FRAMES_A_WINDOW = 32  # As many as the paper's window has, so a micro-batch needs as much memory.
_FILES_AT_ONCE = 2000  # An open video holds its timestamps in memory.

type Clip = UInt8[np.ndarray, "n h w c"]


def extract(
    spec: ExtractSpec, input: Input, weights: Weights, corpus: Corpus | None = None
) -> FeatureInput:
    """The input as features: of its own videos, and of any outside files in the `corpus`."""
    if isinstance(input, FeatureInput):
        return input
    assert isinstance(input, PixelInput)
    extractor = Extractor(spec, input, weights)
    videos = extractor.features(input.videos)
    if corpus:
        videos |= extractor.features_of_files(corpus.outside, corpus.skipped)
    encoder = models.EncoderConfig("features", input.encoder.width)
    return FeatureInput(sampling=input.sampling, encoder=encoder, videos=videos)


def freeze(spec: ExtractSpec, windows: Windows, weights: Weights) -> Windows:
    """The windows on cached features, if their encoder is frozen, as a timeline's is by then."""
    input = windows.input
    if not (
        input.is_fixed(windows.training)
        or (windows.labelling.at_all_moments and isinstance(input, PixelInput))
    ):
        return windows
    return windows.reading(extract(spec, input.only(set(windows.videos)), weights))


class Extractor:
    """Encodes the centre crop of the clips that end every `spec.interval` from the first frame."""

    def __init__(self, spec: ExtractSpec, input: PixelInput, weights: Weights) -> None:
        given = weights.part("encoder")
        whole = with_params(abstract(build_encoder, input.encoder, "float32"), given)
        config = whole.frozen_config()
        self._encoder = encoder = abstract(build_encoder, config, spec.dtype)
        self._params = fit_frames({k: given[k] for k in get_params(self._encoder)}, self._encoder)
        self._input, self._clips_a_window = input, max(_FRAMES_A_WINDOW // config.num_frames, 1)
        self._mapped = Mapped(
            lambda params, clips: with_params(encoder, params).encode(clips),
            spec.batching,
            input.examples_at_once,
            local=True,
        )

        # The key covers the weights, and each setting that changes features but no weight's shape.
        settings = [spec.interval, input.sampling.clip_seconds, compute_dtype(spec.dtype)]
        settings += [config.num_frames, input.crops.short_side, input.crops.size]
        settings += [config.int8, config.heads, config.adapter_scale]
        settings += [] if config.kind == "aim" else [config.kind]  # Stored keys of AIM omit it.
        digest = hashlib.sha256(repr(settings).encode())
        for name, value in sorted(self._params.items()):
            unsigned_zeros = np.asarray(value) + 0.0  # A seed picks the signs of initial zeros.
            digest.update(f"encoder.{name} {value.shape}".encode() + unsigned_zeros.tobytes())
        key, seen = digest.hexdigest()[:24], tuple(sorted(weights.seen_videos))
        self.manifest = Manifest(spec.interval, weights.origin["encoder"], seen, key)
        self._cache = FeatureCache(spec.cache, self.manifest)

    def features(self, videos: Mapping[str, Pixels]) -> dict[str, Features]:
        """Each video's features, computing those that the cache lacks."""
        paths = {name: self._cache.path(video.fingerprint()) for name, video in videos.items()}
        found: dict[str, Features] = {}

        def compute(names: Sequence[str]) -> None:
            for name in (name for name in names if name not in found):
                video = videos[name]
                file = None if isinstance(video, Frames) else video.path
                if stored := self._cache.find(paths[name], video.start, video.content, file):
                    found[name] = stored
            if missing := [name for name in names if name not in found]:
                logger.info("Computing the features of %d of the videos.", len(missing))
                raise_problems(list(self._compute({paths[k]: videos[k] for k in missing}).values()))
            for name in missing:
                video = videos[name]
                found[name] = self._cache.open(paths[name], video.start, video.content)

        hosts.share_out(compute, sorted(videos))
        return {name: found[name] for name in videos}

    def features_of_files(
        self, sources: Mapping[str, Path], skipped: dict[str, str]
    ) -> dict[str, Features]:
        """The features of any number of video files, by content. Broken ones go to `skipped`."""

        def open_video(key: str) -> Video | str:
            try:
                return Video(sources[key], from_first_frame=True)
            except UserError as error:
                return str(error)

        paths = {key: self._cache.path(file_fingerprint(x)) for key, x in sources.items()}
        found: dict[str, Features] = {}
        problems: dict[Path, str] = {}

        def compute(share: Sequence[str]) -> None:
            untried = [key for key in share if not (key in found or paths[key] in problems)]
            for key in untried:
                if stored := self._cache.find(paths[key], 0.0, key, sources[key]):
                    found[key] = stored
            missing = [key for key in untried if key not in found]
            for start in range(0, len(missing), _FILES_AT_ONCE):
                keys = missing[start : start + _FILES_AT_ONCE]
                logger.info("Computing features: %d files are left.", len(missing) - start)
                videos = in_background(open_video, keys, useful(self._input.threads))
                opened = {paths[key]: video for key, video in zip(keys, videos, strict=True)}
                problems.update({path: x for path, x in opened.items() if isinstance(x, str)})
                readable = {path: x for path, x in opened.items() if isinstance(x, Video)}
                problems.update(self._compute(readable))
            for key in (key for key in missing if paths[key] not in problems):
                found[key] = self._cache.open(paths[key], 0.0, key)

        hosts.share_out(compute, sorted(paths))
        skipped |= {str(sources[key]): problems[p] for key, p in paths.items() if p in problems}
        return found

    def _compute(self, videos: Mapping[Path, Pixels]) -> dict[Path, str]:
        """Stores each video's features at its path. Returns why any could not be read."""
        problems: dict[Path, str] = {}
        grids = {
            p: timing.grid(v.duration, self.manifest.interval, v.start) for p, v in videos.items()
        }
        layout = self._layout(sum(map(len, grids.values())))
        with contextlib.closing(self._clips(videos, grids, layout, problems)) as clips:
            encoded = self._encode(clips, layout)
            for path, group in itertools.groupby(encoded, key=lambda pair: pair[0]):
                values = np.array([feature for _, feature in group])
                if path not in problems:
                    self._cache.write(path, videos[path].content, values)
        return problems

    def _clips(
        self,
        videos: Mapping[Path, Pixels],
        grids: Mapping[Path, Ends],
        layout: Layout,
        problems: dict[Path, str],
    ) -> Generator[tuple[Path, Clip]]:
        """Every clip of these videos in order, decoded in the background a window at a time."""
        input, k = dataclasses.replace(self._input, videos=videos), self._clips_a_window
        pieces = [(p, ends[i : i + k]) for p, ends in grids.items() for i in range(0, len(ends), k)]

        def read(piece: tuple[Path, np.ndarray]) -> Iterable[Clip]:
            try:
                return input.centre(*piece)
            except UserError as error:
                problems.setdefault(piece[0], str(error))
                return []

        ahead, total = 2 * layout.micro_batch_size, sum(map(len, grids.values()))
        with (
            contextlib.closing(in_background(read, pieces, useful(input.threads), ahead)) as done,
            tqdm(desc="extract", total=total, unit="clip", mininterval=1) as bar,
        ):
            for (path, ends), clips in zip(pieces, done, strict=True):
                yield from ((path, clip) for clip in clips)
                bar.update(len(ends))

    def _encode(
        self, clips: Iterator[tuple[Path, Clip]], layout: Layout
    ) -> Iterator[tuple[Path, Float[np.ndarray, " d"]]]:
        """Each clip's feature, beside its path. A short batch is padded, to compile only once."""
        k, sent = self._clips_a_window, collections.deque[tuple[Path, ...]]()
        size = k * layout.micro_batch_size

        def batches() -> Iterator[UInt8[np.ndarray, "b k n h w c"]]:
            for batch in itertools.batched(clips, size, strict=False):
                paths, pixels = zip(*batch, strict=True)
                sent.append(paths)
                padded = np.array(pixels + pixels[:1] * (size - len(pixels)))
                yield rearrange(padded, "(b k) ... -> b k ...", k=k)

        for features in self._mapped(self._on_devices, batches(), layout):
            rows = rearrange(features.astype(np.float32), "b k d -> (b k) d")
            yield from zip(sent.popleft(), rows, strict=False)

    def _layout(self, clips: int) -> Layout:
        k, size = self._clips_a_window, self._input.crops.size
        window = np.zeros((k, self._encoder.config.num_frames, size, size, 3), np.uint8)
        # Rounded up, so that few sizes are ever compiled.
        return self._mapped.layout(self._on_devices, lambda: window, 1 << (clips // k).bit_length())

    @functools.cached_property
    def _on_devices(self) -> Params:
        return self._mapped.put_params(models.compress(self._encoder, self._params))
