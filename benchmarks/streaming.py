"""Times a stream on a trained run, beside encoding its whole window again.

python -m benchmarks.streaming WORKDIR
"""

import sys
import time

import numpy as np

import arr_jax

FPS, CLIPS = 30, 12


def main() -> None:
    model = arr_jax.load(sys.argv[1])
    sampling, size, stream = model.sampling, model.crops.size, model.stream()
    frame = np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8)
    times = np.arange(0, CLIPS * sampling.clip_seconds, 1 / FPS)
    each = np.median(np.diff([time.perf_counter() for t in times if stream.push(frame, t)]))

    window = model.compiled(
        lambda arr, x: arr.predict(arr.encode(x)[None], np.ones((1, len(x)), bool))
    )
    clips = np.zeros((sampling.num_clips, sampling.frames_per_clip, size, size, 3), np.uint8)
    again = np.median(
        np.diff([time.perf_counter() for _ in range(4) if window(clips + frame[:size, :size])])
    )

    print(f"A prediction takes {each:.3f} s, with its 1080p frames at {FPS} a second.")
    print(f"That is {sampling.clip_seconds / each:.1f} times real time.")
    print(f"Encoding the window again takes {again / each:.1f} times as long.")


if __name__ == "__main__":
    main()
