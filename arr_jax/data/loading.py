"""Reads a dataset's annotations, and opens its media."""

import dataclasses
import itertools
from pathlib import Path

from arr_jax.data import demo
from arr_jax.data.dataset import Dataset, Sides, open_dataset
from arr_jax.data.inputs import Input
from arr_jax.data.readers.formats import Options, read_annotations
from arr_jax.data.segments import Annotations
from arr_jax.data.sources.media import NoMediaError
from arr_jax.errors import UserError, listing

MOST_CLASSES = 50_000


@dataclasses.dataclass(frozen=True)
class DataSpec:
    """Where a dataset lies, and how to read and split it."""

    format: str
    annotations: Path | None
    media: Path | None  # None means the annotations' folder.
    options: Options
    sides: Sides
    cache: Path
    demo_videos: int  # How many videos to render as the dataset, if there are no `annotations`.
    instructions: str  # What to tell a user whose data is missing.

    @property
    def is_annotated(self) -> bool:
        return bool(self.annotations or self.demo_videos)

    def source(self) -> Path:
        """The annotations' file or folder. The demo's is rendered on first use."""
        return self.annotations or demo.render(self.cache, self.demo_videos)


def annotations(spec: DataSpec) -> Annotations:
    if not spec.is_annotated:
        remedy = spec.instructions or "Give the table's file or the dataset's folder."
        raise UserError(f"data.annotations is not set. {remedy}")
    source = spec.source()
    if not source.exists():
        remedy = spec.instructions or "Check data.annotations."
        raise UserError(f"there are no annotations at {source}. {remedy}")
    found = read_annotations(source, spec.format, spec.options)
    if (classes := len(found.vocabulary.actions)) > MOST_CLASSES:
        raise UserError(
            f"{source} has {classes:,} classes, and the limit is {MOST_CLASSES:,}. "
            "Check that its actions are classes, and not ids or free text."
        )
    _require_options_apply(spec.options, found)
    return found


def dataset(spec: DataSpec, input: Input, share: slice = slice(None)) -> Dataset:
    """Reads the annotations and opens their media as `input`, or only a `share` of the videos."""
    found, source = annotations(spec), spec.source()
    root = spec.media or (source.parent if source.is_file() else source)
    by_stop = sorted(itertools.chain(*found.splits.values()), key=lambda segment: segment.stop)
    try:
        media = input.find(root, {s.video: s.stop for s in by_stop}, None)
    except NoMediaError as error:
        raise listing([*found.problems, f"{error} {spec.instructions}".strip()]) from None
    return open_dataset(found, media, input, spec.sides, share)


def _require_options_apply(options: Options, found: Annotations) -> None:
    """Refuses a fold or a background class that would otherwise be silently ignored."""
    fold, background = options.fold, options.background
    if fold != Options.fold and not found.folds:
        raise UserError(f"data.fold is {fold}, but these annotations have no folds. Unset it.")
    classes = {segment.action for rows in found.splits.values() for segment in rows}
    is_named = background not in ("", Options.background)
    if is_named and found.vocabulary.unknown not in classes and not found.problems:
        raise UserError(
            f"no row has the class {background!r}. Correct data.background, or make it empty."
        )
