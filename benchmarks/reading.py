"""Times `prepare` on some videos, and reading the paper's windows from them before and after.

python -m benchmarks.reading VIDEO...
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import arr_jax
from arr_jax.config.resolve import resolve
from arr_jax.data.sources.media import Pixels
from arr_jax.data.sources.video import Video
from arr_jax.parallel.hosts import cores
from arr_jax.stages.prepare import prepare_videos

CONFIG = arr_jax.default_config()


def frames_a_second(videos: list[Pixels], seconds: float = 10) -> float:
    """On one core, for windows at random places."""
    sampling, rng = resolve(CONFIG).input.sampling, np.random.default_rng(0)
    span = sampling.num_clips * sampling.clip_seconds + sampling.anticipation_time
    frames, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        video = videos[rng.integers(len(videos))]
        times = sampling.frame_times(sampling.clip_ends(rng.uniform(span, video.duration)))
        frames += len(video.read(times.ravel(), CONFIG.data.short_side))
    return frames / elapsed


def main() -> None:
    videos = [Video(Path(name)) for name in sys.argv[1:]]
    duration = sum(video.duration for video in videos)
    with tempfile.TemporaryDirectory() as cache:
        CONFIG.data.cache = cache
        store, start = resolve(CONFIG).input.store, time.perf_counter()
        prepare_videos(videos, store, cores())
        speed = duration / (time.perf_counter() - start)
        prepared = [store.find(video.path) for video in videos]
        size = sum(video.records.stat().st_size for video in prepared)
        print(f"prepare, on {cores()} cores: {speed:.1f} seconds of video a second")
        print(f"stored: {size / duration * 3600 / 1e9:.2f} GB an hour")
        print(f"from the video: {frames_a_second(videos):.0f} frames a second")
        print(f"from prepared frames: {frames_a_second(prepared):.0f} frames a second")


if __name__ == "__main__":
    main()
