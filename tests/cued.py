"""Videos in which a fall, where there is one, comes last and follows a cue."""

import numpy as np

import arr_jax
from arr_jax.config.parsing import with_values

FPS, CUE_SECONDS = 2, 4
LOOKS = {"sitting": 0, "standing": 1, "falling": 2, "swaying": 3}


def features(rng, segments, sways_from=np.inf):
    """Each look has two of eight noisy values. Swaying is visible, but has no label."""
    times = np.arange(FPS * segments[-1][1]) / FPS
    looks = np.zeros((len(times), len(LOOKS)))
    for start, stop, action in segments:
        looks[(start <= times) & (times < stop), LOOKS[action]] = 1
    looks[(sways_from <= times) & (times < sways_from + CUE_SECONDS), LOOKS["swaying"]] = 1
    return np.tile(looks, 2) + rng.normal(0, 0.2, (len(times), 2 * len(LOOKS)))


def write_dataset(folder, videos=80):
    """Every second video ends in a fall. The last quarter of them are in val."""
    rng, rows = np.random.default_rng(0), ["video,start,stop,action,split"]
    for number in range(videos):
        rises = int(rng.integers(3, 9))
        ends = rises + int(rng.integers(8, 20))
        segments = [(0, rises, "sitting"), (rises, ends, "standing")]
        segments += [(ends, ends + 2, "falling")] * (number % 2)
        cue = ends - CUE_SECONDS if number % 2 else np.inf
        np.save(folder / f"v{number}.npy", features(rng, segments, cue))
        side = "train" if number < 0.75 * videos else "val"
        rows += [f"v{number},{start},{stop},{action},{side}" for start, stop, action in segments]
    (folder / "table.csv").write_text("\n".join(rows))
    return folder


def config(folder, changes=()):
    data = {"data.annotations": folder / "table.csv", "data.input": "features", "data.fps": FPS}
    small = {"timeline.memory_seconds": 8, "timeline.validation": 0.3, "model.dtype": "float32"}
    small |= {"model.decoder.width": 32, "model.decoder.depth": 1, "train.epochs": 20}
    return with_values(arr_jax.load_config("custom_frozen"), data | small | dict(changes))
