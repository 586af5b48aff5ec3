"""Every kind of encoder. A new encoder of pixels is one module and one row here."""

from collections.abc import Callable
from typing import Any, NamedTuple

from flax import nnx

from arr_jax.models.encoders.aim import AIM
from arr_jax.models.encoders.timesformer import TimeSformer
from arr_jax.models.encoders.tubelets import VJEPA2, VideoMAE, ViViT
from arr_jax.models.encoders.vectors import EncoderConfig, LabelEmbedding, StoredFeatures
from arr_jax.models.importers import clip, hub
from arr_jax.models.params import Params
from arr_jax.parallel.devices import compute_dtype
from arr_jax.vocabulary import Vocabulary


class Entry(NamedTuple):
    module: Any  # A subclass of `Backbone`.
    checkpoint: str  # The Hugging Face name that `model.encoder.weights=usual` stands for.
    import_weights: Callable[[Any, str], tuple[str, Params]]  # To the model's title and weights.


BACKBONES = {
    "aim": Entry(AIM, "timm/vit_base_patch16_clip_224.openai", clip.import_weights),
    "timesformer": Entry(TimeSformer, "facebook/timesformer-base-finetuned-k400", hub.TIMESFORMER),
    "vivit": Entry(ViViT, "google/vivit-b-16x2-kinetics400", hub.VIVIT),
    "videomae": Entry(VideoMAE, "MCG-NJU/videomae-base-finetuned-kinetics", hub.VIDEOMAE),
    "vjepa2": Entry(VJEPA2, "facebook/vjepa2-vitl-fpc64-256", hub.VJEPA2),
}


def build_encoder(
    config: EncoderConfig, dtype: str, vocabulary: Vocabulary | None = None, *, rngs: nnx.Rngs
) -> Any:
    """A module whose `encode(clips, key)` gives each clip's feature. Labels need `vocabulary`."""
    if config.kind == "features":
        return StoredFeatures()
    if config.kind == "labels" and vocabulary:
        return LabelEmbedding(config.width, vocabulary.unknown + 1, rngs=rngs)
    return BACKBONES[config.kind].module(config, dtype=compute_dtype(dtype), rngs=rngs)
