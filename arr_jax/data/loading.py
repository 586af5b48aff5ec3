"""Reads a dataset's annotations, and opens its media."""

import dataclasses
import itertools
import re
from pathlib import Path

from arr_jax.data import demo
from arr_jax.data.dataset import Dataset, Sides
from arr_jax.data.inputs import Input
from arr_jax.data.joining import open_dataset
from arr_jax.data.readers.formats import FORMATS, Options, read_annotations
from arr_jax.data.recordings import Past
from arr_jax.data.segments import UNSPLIT, Annotations
from arr_jax.data.sources.media import NoMediaError
from arr_jax.data.text import some_of
from arr_jax.errors import UserError, listing

MOST_CLASSES = 50_000


@dataclasses.dataclass(frozen=True)
class DataSpec:
    """Where a dataset lies, and how to read and split it."""

    format: str
    annotations: Path | None
    media: Path | None  # None means the annotations' folder.
    options: Options
    group_pattern: str  # Its match in a video's name is the video's group.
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

    def media_folder(self) -> Path:
        return self.media or (
            self.source() if FORMATS[self.format].marker else self.source().parent
        )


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
    _require_options_apply(spec.options, spec.sides.folds, found)
    return _grouped(found, spec.group_pattern) if spec.group_pattern else found


def dataset(
    spec: DataSpec, input: Input, past: Past | None = None, share: slice = slice(None)
) -> Dataset:
    """Reads the annotations and opens their media as `input`, or only a `share` of the videos."""
    found, root, past = annotations(spec), spec.media_folder(), past or Past()
    by_stop = sorted(itertools.chain(*found.splits.values()), key=lambda segment: segment.stop)
    try:
        media = input.find(root, {s.video: s.stop for s in by_stop}, past.width)
    except NoMediaError as error:
        raise listing([*found.problems, f"{error} {spec.instructions}".strip()]) from None
    return open_dataset(found, media, input, spec.sides, past, share)


def _grouped(found: Annotations, pattern: str) -> Annotations:
    """Takes each video's group from its name, unless the annotations have groups of their own."""
    if found.groups:
        note = "The table has a group column, so data.group_pattern is not used."
        return dataclasses.replace(found, notes=(*found.notes, note))
    names = sorted({segment.video for rows in found.splits.values() for segment in rows})
    groups = {
        x: match[0].casefold() for x in names if (match := re.search(pattern, x)) and match[0]
    }
    if names and not groups:
        raise UserError(f"data.group_pattern matches no video's name, such as {names[0]}.")
    notes = found.notes
    if alone := [name for name in names if name not in groups]:
        notes += (f"data.group_pattern puts these videos in no group: {some_of(alone)}.",)
    return dataclasses.replace(found, groups=groups, notes=notes)


def _require_options_apply(options: Options, folds: int | None, found: Annotations) -> None:
    """Refuses a fold or a background class that would otherwise be silently ignored."""
    fold, background = options.fold, options.background
    if folds and found.splits and UNSPLIT not in found.splits:
        raise UserError("data.folds is for annotations that name no splits. Unset it.")
    if fold != Options.fold and not (found.folds or folds):
        raise UserError(f"data.fold is {fold}, but these annotations have no folds. Unset it.")
    classes = {segment.action for rows in found.splits.values() for segment in rows}
    is_named = background not in ("", Options.background)
    if is_named and found.vocabulary.unknown not in classes and not found.problems:
        raise UserError(
            f"no row has the class {background!r}. Correct data.background, or make it empty."
        )
