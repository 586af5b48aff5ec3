"""The stage that stores videos as frames, which are far cheaper to read at random."""

import dataclasses
from collections.abc import Sequence

from arr_jax.data.inputs import Input, VideoInput
from arr_jax.data.preparation import prepare_videos
from arr_jax.data.sources.video import Video
from arr_jax.errors import UserError
from arr_jax.parallel import hosts


def prepare(input: Input) -> Input:
    """The input reading from prepared frames, if it asks for them. Prepares any that it lacks."""
    if not (isinstance(input, VideoInput) and (store := input.store)):
        return input
    raw = {name: video for name, video in input.videos.items() if isinstance(video, Video)}
    threads = input.preparing_threads

    def fill(share: Sequence[str]) -> None:
        if missing := [
            raw[name] for name in share if name in raw and not store.find(raw[name].path)
        ]:
            prepare_videos(missing, store, threads)

    hosts.share_out(fill, sorted(input.videos))
    stored = {name: store.find(video.path) for name, video in raw.items()}
    if changed := [name for name, video in stored.items() if video is None]:
        raise UserError(f"{changed[0]} changed while it was being prepared. Run this again.")
    return dataclasses.replace(input, videos={**input.videos, **stored})
