"""Renders the demo: small videos in which one of three coloured squares at a time is acted on.

- A noun is a colour. A verb is a way of moving, from a random place in a picture that wraps
  around at its edges, so that no single frame tells the verb.
- Mostly, the next noun is the one that the last two actions did not use, and the next verb
  follows that of the action before last. So the current action alone says little.
- An action passes through two or three phases, which differ in how the square is drawn.
- Pauses between actions show no square, and have no label.
"""

import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from jaxtyping import Float, UInt8

from arr_jax.files import write_csv

_VERSION = 2  # Raise it whenever the rendered files change.
PHASES_FILE = "phases.csv"  # The table of true sub-actions, beside the table of actions.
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

    def look(self, frame: int) -> str:
        phases = PHASES[self.noun]
        return phases[(frame - self.start) * len(phases) // (self.stop - self.start)]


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
        actions, phases = [], []
        for index in range(videos):
            name, rng = f"demo_{index:03}", np.random.default_rng(index)
            acts, split = script(rng), "val" if index % 5 == 1 else "train"
            _write_video(draft / f"{name}.mp4", video := frames(acts, rng))
            np.save(draft / f"{name}.npy", spectra(video))
            for act in acts:
                span = act.start / FPS, act.stop / FPS
                actions.append((name, *span, f"{act.verb} {act.noun}", act.verb, act.noun, split))
                for look, group in itertools.groupby(range(act.start, act.stop), act.look):
                    shown = list(group)
                    span = shown[0] / FPS, (shown[-1] + 1) / FPS
                    phases.append((name, *span, f"{look} {act.noun}"))
        columns = "video", "start", "stop", "action", "verb", "noun", "split"
        write_csv(draft / table.name, columns, actions)
        write_csv(draft / PHASES_FILE, columns[:4], phases)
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
    for act in acts:
        place = rng.integers((HEIGHT, WIDTH))
        for i, frame in enumerate(video[act.start : act.stop]):
            rows, columns = _square(act.look(act.start + i))
            top, left = place + i * np.array(VERBS[act.verb])
            frame[(top + rows) % HEIGHT, (left + columns) % WIDTH] = NOUNS[act.noun]
    return video


def spectra(video: UInt8[np.ndarray, "x h w c"]) -> Float[np.ndarray, "x d"]:
    """Each frame's stored features: its low spatial frequencies, whose sizes ignore position."""
    sizes = np.abs(np.fft.rfft2(video.astype(np.float32), axes=(1, 2))[:, :6, :6])
    return np.log1p(sizes / 255).reshape(len(video), -1)[:, 3:]  # Without the mean colour.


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
