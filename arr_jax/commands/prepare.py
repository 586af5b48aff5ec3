"""The `prepare` command."""

from pathlib import Path

from ml_collections import ConfigDict

from arr_jax.commands.setup import begin
from arr_jax.data import loading
from arr_jax.data.inputs import VideoInput
from arr_jax.errors import UserError
from arr_jax.stages import prepare as stage


def prepare(config: ConfigDict, shard: int = 1, shards: int = 1) -> Path | None:
    """Stores the frames of all videos in `data.cache`, or of one of several equal `shards`.

    Returns the folder of the whole TFDS dataset, unless only a shard of it was prepared.
    """
    experiment = begin(config)
    if not (isinstance(input := experiment.input, VideoInput) and input.store):
        raise UserError(
            "this config would not read prepared frames. "
            "They need data.input=video and prepare.enabled=true, and a system other than Windows."
        )
    if not 1 <= shard <= shards:
        raise UserError(f"there is no shard {shard} of {shards}. Shards count from 1.")
    data = loading.dataset(experiment.data, input, share=slice(shard - 1, None, shards))
    videos = stage.prepare(data.input).videos
    return stage.link_dataset(videos.values(), input.store) if shards == 1 else None
