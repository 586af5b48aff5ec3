"""Reads the frame-wise layout of GTEA, 50Salads and Breakfast."""

import itertools
from pathlib import Path, PureWindowsPath

from arr_jax.data.readers.layout import list_folds
from arr_jax.data.segments import UNSPLIT, Annotations, Segment
from arr_jax.data.text import read_lines
from arr_jax.errors import UserError
from arr_jax.vocabulary import Vocabulary


def read_framewise(folder: Path, fold: int, fps: float | None, background: str) -> Annotations:
    bundles = _bundles_folder(folder)
    folds = list_folds(bundles, "test.split{}.bundle", fold) if bundles else ()
    if fps is None:
        raise UserError("frame-wise labels need their rate. Set data.fps to the labels a second.")
    names = _read_mapping(_mapping_file(folder))
    vocabulary = Vocabulary(tuple(name for name in names if name.lower() != background.lower()))
    classes = dict.fromkeys(names, vocabulary.unknown)
    classes |= {action: i for i, action in enumerate(vocabulary.actions)}

    problems: list[str] = []
    splits = {
        split: [segment for file in files for segment in _read_runs(file, classes, fps, problems)]
        for split, files in _label_files(folder, bundles, fold).items()
    }
    return Annotations(vocabulary, splits, problems, folds, covers_videos=True)


def _bundles_folder(folder: Path) -> Path | None:
    """Where the splits are listed: in `splits/`, or else wherever the only bundles lie."""
    found = sorted(
        {path.parent for x in ("", "[!.]*/") for path in folder.glob(f"{x}[!.]*.bundle")}
    )
    usual = folder / "splits"
    if usual in found or (usual.is_dir() and not found):
        return usual
    if len(found) > 1:
        raise UserError(
            f"{found[0]} and {found[1]} both hold .bundle files. Move those to use into {usual}."
        )
    return found[0] if found else None


def _mapping_file(folder: Path) -> Path:
    """`mapping.txt`, or the only file named like it, such as Breakfast's `mapping_bf.txt`."""
    found = list(folder.glob("mapping*.txt"))
    return found[0] if len(found) == 1 else folder / "mapping.txt"


def _read_mapping(path: Path) -> list[str]:
    """The class names, in the order of their ids."""
    ids: dict[str, int] = {}
    for number, line in enumerate(read_lines(path), start=1):
        if not line or line.startswith("#"):
            continue
        class_id, _, name = line.partition(" ")
        if not class_id.isdecimal() or not name or name in ids:
            raise UserError(f"{path}:{number}: expected an id and a new class name, not {line!r}.")
        ids[name] = int(class_id)
    return sorted(ids, key=lambda name: (ids[name], name))


def _label_files(folder: Path, bundles: Path | None, fold: int) -> dict[str, list[Path]]:
    labels = folder / "groundTruth"
    if bundles is None:
        return {UNSPLIT: sorted(labels.glob("[!.]*.txt"))}

    def listed(side: str) -> list[Path]:
        bundle = bundles / f"{side}.split{fold}.bundle"
        lines = [line for line in read_lines(bundle) if line and not line.startswith("#")]
        videos = {PureWindowsPath(line).name.removesuffix(".txt") for line in lines}
        return [labels / f"{video}.txt" for video in sorted(videos)]

    return {"train": listed("train"), "val": listed("test")}


def _read_runs(
    path: Path, classes: dict[str, int], fps: float, problems: list[str]
) -> list[Segment]:
    """One segment for each run of equal labels. Adds what it cannot read to `problems`."""
    try:
        labels = read_lines(path)
    except UserError as error:
        problems.append(str(error))
        return []
    if not labels:
        problems.append(f"{path} is empty. It should name a class for each frame.")

    segments, start = [], 0
    for name, run in itertools.groupby(labels):
        stop, origin = start + len(list(run)), f"{path}:{start + 1}"
        if name in classes:
            segments.append(Segment(path.stem, start / fps, stop / fps, classes[name], origin))
        elif name:
            problems.append(f"{origin}: the class {name!r} is not in mapping.txt.")
        else:
            problems.append(f"{origin}: the line is empty, but each line is a frame's class.")
        start = stop
    return segments
