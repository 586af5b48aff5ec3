"""Runs a model through several videos, into a file and a summary."""

import collections
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from arr_jax.data.sources.video import Video
from arr_jax.errors import UserError
from arr_jax.files import opening, replacing, require_writable, write_csv
from arr_jax.inference.model import Model, Source, is_array
from arr_jax.inference.rows import LISTED, Prediction

_CHANGES_KEPT = 20


def output_paths(output: Path, videos: Sequence[Path]) -> list[Path]:
    """The files to write: `output` itself, or one for each video if several get .mp4 copies."""
    paths = [output]
    if output.suffix.lower() == ".mp4" and any(map(is_array, videos)):
        raise UserError("features have no picture to copy. Write to a .jsonl or a .csv file.")
    if output.suffix.lower() == ".mp4" and len(videos) > 1:
        paths = [output.with_stem(f"{output.stem}_{video.stem}") for video in videos]
    if len({path.name.casefold() for path in paths}) < len(paths):
        raise UserError("two videos have one name, so their copies would too. Take them in turn.")
    if taken := {path.resolve() for path in paths} & {video.resolve() for video in videos}:
        raise UserError(
            f"the output would replace the video {min(taken)}. Choose another --output."
        )
    for path in paths:
        require_writable(path, {".jsonl": _is_lines, ".csv": _is_table, ".mp4": _is_copy})
    return paths


def _is_lines(path: Path) -> bool:
    return bool(re.match(rb'\{"video": ".*", "time": [^,]+, "current": \[', opening(path)))


def _is_table(path: Path) -> bool:
    return (
        opening(path).partition(b"\r\n")[0].partition(b",alerts,")[0] == ",".join(_COLUMNS).encode()
    )


def _is_copy(path: Path) -> bool:
    from arr_jax.inference import overlay  # It brings matplotlib, for its font.

    return overlay.is_copy(path)


def write(model: Model, videos: Sequence[Source], paths: Sequence[Path]) -> list[dict[str, Any]]:
    """Writes all rows. Returns each video's count of `clips`, and its first `changes` of guess."""
    summaries: list[dict[str, Any]] = []

    def rows(video: Source) -> Iterator[Prediction]:
        summary: dict[str, Any] = {"video": str(video.path), "clips": 0, "changes": [], "more": 0}
        summaries.append(summary)
        last = None
        for row in model.through(video):
            guesses = [x["action"] for x in row["current"][:1] + row["next"][:1]]
            is_news = guesses != last or row.get("alerts")
            if is_news and len(summary["changes"]) < _CHANGES_KEPT:
                summary["changes"].append(row)
            elif is_news:
                summary["more"] += 1
            summary["clips"], last = summary["clips"] + 1, guesses
            yield row

    everything = (row for video in videos for row in rows(video))
    match paths[0].suffix.lower() if paths else None:
        case ".jsonl":
            with replacing(paths[0]) as partial, partial.open("w", encoding="utf-8") as file:
                file.writelines(json.dumps(row) + "\n" for row in everything)
        case ".csv":
            write_csv(paths[0], _columns(model.horizons), map(_cells, everything))
        case ".mp4":
            from arr_jax.inference import overlay  # It brings matplotlib, for its font.

            for video, path in zip(videos, paths, strict=True):
                assert isinstance(video, Video)
                horizon = model.calibration.horizon if model.calibration else None
                overlay.write(video, rows(video), path, horizon)
        case None:
            collections.deque(everything, maxlen=0)
    return summaries


_RANKS = [(part, rank) for rank in range(LISTED) for part in ("current", "next")]
_GUESSES = [f"{part}_{rank + 1}" if rank else part for part, rank in _RANKS]
_COLUMNS = ["video", "time", *(x + field for x in _GUESSES for field in ("", "_probability"))]


def _columns(horizons: Sequence[float]) -> list[str]:
    soon = [f"soon_{x:g}{field}" for x in horizons for field in ("", "_probability")]
    return [*_COLUMNS, "alerts", *soon] if horizons else _COLUMNS


def _cells(row: Prediction) -> Iterator[Any]:
    yield from (row["video"], row["time"])
    for part, rank in _RANKS:
        yield from row[part][rank].values() if rank < len(row[part]) else ("", "")
    if "soon" in row:
        yield "; ".join(row["alerts"])
        for guesses in row["soon"].values():
            yield from guesses[0].values()
