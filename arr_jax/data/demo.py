"""Renders the demo: small videos in which one of three coloured squares at a time is acted on.

- A noun is a colour. A verb is a way of moving, from a random place in a picture that wraps
  around at its edges, so that no single frame tells the verb.
- Mostly, the next noun is the one that the last two actions did not use, and the next verb
  follows that of the action before last. So the current action alone says little.
- An action passes through two or three phases, which differ in how the square is drawn.
- Pauses between actions show no square, and have no label.
"""

import csv
import tempfile
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from jaxtyping import UInt8

_VERSION = 1  # Of the rendered files. Raise it whenever they change.
FPS, HEIGHT, WIDTH = 8, 32, 40
_SIDE = 12
_ACTIONS_PER_VIDEO = 20
_SURPRISE = 0.1  # How often an action ignores the rule.

VERBS = {"slide": (0, 3), "lift": (-3, 0), "hold": (0, 0)}  # Pixels a frame, down and across.
NOUNS = {"red": (235, 60, 50), "green": (60, 215, 80), "blue": (70, 110, 245)}
PHASES = {
    "red": ("hollow", "solid", "dotted"),
    "green": ("hollow", "solid"),
    "blue": ("solid", "dotted"),
}


class Act(NamedTuple):
    verb: str
    noun: str
    start: int  # In frames.
    stop: int


def render(cache: Path, videos: int) -> Path:
    """Returns the demo's table, beside its videos in `cache`. They are rendered only once."""
    folder = cache / f"demo-v{_VERSION}-{videos}"
    table = folder / "segments.csv"
    if table.exists():
        return table
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as temporary:
        draft = Path(temporary, folder.name)
        draft.mkdir()
        with (draft / table.name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["video", "start", "stop", "action", "verb", "noun", "split"])
            for index in range(videos):
                name, rng = f"demo_{index:03}", np.random.default_rng(index)
                acts, split = script(rng), "val" if index % 5 == 1 else "train"
                _write_video(draft / f"{name}.mp4", frames(acts, rng))
                for verb, noun, start, stop in acts:
                    row = [name, start / FPS, stop / FPS, f"{verb} {noun}", verb, noun, split]
                    writer.writerow(row)
        try:
            draft.rename(folder)
        except OSError:
            if not table.exists():  # Otherwise another run has just rendered the same.
                raise
    return table


def script(rng: np.random.Generator) -> list[Act]:
    verbs, nouns = list(VERBS), list(NOUNS)
    acts: list[Act] = []
    for _ in range(_ACTIONS_PER_VIDEO):
        if len(acts) < 2 or rng.random() < _SURPRISE:
            verb = str(rng.choice(verbs))
            noun = str(rng.choice([n for n in nouns if not acts or n != acts[-1].noun]))
        else:
            verb = verbs[(verbs.index(acts[-2].verb) + 1) % len(verbs)]
            (noun,) = set(nouns) - {acts[-1].noun, acts[-2].noun}
        pause = int(rng.integers(4, 12)) if rng.random() < 0.3 else 0
        start = (acts[-1].stop if acts else 2 * FPS) + pause
        acts.append(Act(verb, noun, start, start + int(rng.integers(2 * FPS, 3 * FPS))))
    return acts


def frames(acts: list[Act], rng: np.random.Generator) -> UInt8[np.ndarray, "x h w c"]:
    ground = rng.integers(20, 60) + rng.integers(0, 12, (HEIGHT, WIDTH, 1))
    video = np.broadcast_to(ground, (acts[-1].stop + FPS, HEIGHT, WIDTH, 3)).astype(np.uint8, "C")
    for verb, noun, start, stop in acts:
        place, phases = rng.integers((HEIGHT, WIDTH)), PHASES[noun]
        for i, frame in enumerate(video[start:stop]):
            rows, columns = _square(phases[i * len(phases) // (stop - start)])
            top, left = place + i * np.array(VERBS[verb])
            frame[(top + rows) % HEIGHT, (left + columns) % WIDTH] = NOUNS[noun]
    return video


def _square(look: str) -> tuple[np.ndarray, ...]:
    """The rows and columns of a square's pixels."""
    filled = np.ones((_SIDE, _SIDE), bool)
    hole = {"solid": slice(0), "hollow": slice(2, -2), "dotted": slice(4, -4)}[look]
    filled[hole, hole] = False
    return np.nonzero(filled)


def _write_video(path: Path, video: UInt8[np.ndarray, "x h w c"]) -> None:
    with av.open(path, "w") as container:
        options = {"g": str(FPS), "qmin": "2", "qmax": "2"}
        stream = container.add_stream("mpeg4", FPS, options, width=WIDTH, height=HEIGHT)
        for frame in video:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
