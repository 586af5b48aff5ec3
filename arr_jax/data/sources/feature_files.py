"""Finds each video's stored features, and works out how to read them."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from arr_jax.data.sources import axes, database
from arr_jax.data.sources.features import Array, Features, shape_of
from arr_jax.data.sources.manifest import Entry, Manifest
from arr_jax.data.sources.media import Media, NoMediaError, files
from arr_jax.errors import UserError

_ManifestFinder = Callable[[Path], Manifest | None]


@dataclasses.dataclass(frozen=True)
class FeatureFormat:
    """How to read features that `extract` did not write."""

    fps: float | None = None
    lookahead: int = 0  # How many later frames a frame's feature has seen.
    frames_last: bool | None = None  # Whether files are [width, frames], if the user has said.
    usually_last: bool = False  # Whether that is the custom for this kind of dataset.


def feature_files(
    root: Path,
    format: FeatureFormat,
    from_first_frame: bool,
    lengths: Mapping[str, float],  # The time at which each video's labels end.
    width: int | None,  # The width that an earlier run on these files took.
) -> Media:
    """Indexes the `.npy` files and the LMDBs under `root`."""
    found = list(files(root, (".npy", "data.mdb")))
    if not found:
        raise NoMediaError(f"there is no .npy file or LMDB in {root}. Check data.media.")
    arrays = [path for path in found if path.suffix.lower() == ".npy"]
    databases = [database.open_database(path.parent) for path in found if path.name == "data.mdb"]
    stored = {Path(x.path(), f"{name}.*"): x for x in databases for name in database.list_videos(x)}
    manifest_of = _manifest_finder()

    def open_features(path: Path) -> Features:
        if path in stored:
            return database.features_of(stored[path], path.stem, format.lookahead)
        return _open_array(path, root, manifest_of, format, from_first_frame)

    media = Media(root, [*arrays, *stored], open_features, "set of features")
    if format.frames_last is None and format.fps and arrays:
        labelled = max(lengths.values(), default=0) * format.fps
        last = axes.has_frames_last(_shapes(media, lengths), labelled, format.usually_last, width)
        format = dataclasses.replace(format, frames_last=last)
    return media


def open_files(paths: Sequence[Path], format: FeatureFormat, width: int) -> list[Features]:
    """Opens `.npy` files outside any dataset. Time is the axis that is not `width` long."""
    opened, manifest_of = [], _manifest_finder()
    for path in paths:
        if not path.is_file():
            raise UserError(f"there are no features at {path}.")
        if width not in (shape := shape_of(path)):
            raise UserError(
                f"{path} has the shape {shape}, but this run takes {width} values a frame."
            )
        is_square = shape[0] == shape[1]
        own = format if is_square else dataclasses.replace(format, frames_last=shape[0] == width)
        opened.append(_open_array(path, path.parent, manifest_of, own, from_first_frame=False))
    return opened


def _open_array(
    path: Path,
    searched: Path,
    manifest_of: _ManifestFinder,
    format: FeatureFormat,
    from_first_frame: bool,
) -> Features:
    array, manifest = Array(path), manifest_of(path.absolute().parent)
    if manifest and (entry := manifest.entry(path, Entry(array.content, array.shape), searched)):
        return array.as_clips(manifest, 0.0 if from_first_frame else entry.delay, entry.source)
    if format.fps is None:
        raise UserError("features need their rate. Set data.fps to the rows a second.")
    if format.frames_last is None:
        raise UserError(
            f"features of the shape {array.shape} could have their frames along either axis. "
            "Set data.feature_axes to frames,width or to width,frames."
        )
    return array.as_frames(1 / format.fps, format.lookahead, format.frames_last)


def _manifest_finder() -> _ManifestFinder:
    """A function from a folder to the nearest manifest in or above it. It reads each only once."""

    @functools.cache
    def nearest(folder: Path) -> Manifest | None:
        return Manifest.of(folder) or (nearest(folder.parent) if folder.parents else None)

    return nearest


def _shapes(media: Media, names: Mapping[str, float]) -> list[tuple[int, ...]]:
    shapes = []
    for name in names:
        with contextlib.suppress(UserError, OSError):  # It is reported when it is opened.
            shapes.append(shape_of(media.find(name)))
    return shapes
