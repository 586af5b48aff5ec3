"""ARR for every moment of a video: recognise each clip, and reason over minutes of the results.

Axes: `m` windows, `t` positions, `d` width, `a` classes.
"""

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from arr_jax.models.arr import ARR, ARRConfig, Outputs
from arr_jax.models.decoder import Features, Observed
from arr_jax.models.encoders.vectors import EncoderConfig, LabelEmbedding
from arr_jax.models.heads import CLIP, NEXT, SoonHead
from arr_jax.models.layers import ALL, LAST, Key, by_class, split_key
from arr_jax.models.memory import summed_averages
from arr_jax.models.params import Statistic
from arr_jax.vocabulary import Vocabulary

_DRIFT_MOMENTS = 8  # How long the changing part of the noise holds still.
_BELIEF_GAIN = 10  # Brings an action's embedding to the size of the features beside it.
_MOST_DIMENSIONS = 128  # A wider feature mostly repeats itself, and can bear no more noise.
_SHORTCUT_SPANS, _SHORTCUT_GAIN = 5, 0.15


def build_model(
    config: ARRConfig, encoder: EncoderConfig, vocabulary: Vocabulary, *, rngs: nnx.Rngs
) -> ARR:
    """The paper's model, or the timeline's."""
    kind = TimelineARR if config.is_timeline else ARR
    return kind(config, encoder, vocabulary, rngs=rngs)


class TimelineARR(ARR):
    def __init__(
        self, config: ARRConfig, encoder: EncoderConfig, vocabulary: Vocabulary, *, rngs: nnx.Rngs
    ) -> None:
        super().__init__(config, encoder, vocabulary, rngs=rngs)
        self.feature_scale = Statistic(jnp.ones(encoder.width))
        self.reads_labels = encoder.kind == "labels"
        sizes = config.decoder.width, vocabulary.unknown + 1
        self.recognised = LabelEmbedding(*sizes, rngs=rngs) if CLIP in config.heads else None
        spans = min(self.decoder.spans, _SHORTCUT_SPANS)
        self.shortcut = None if self.reads_labels else Shortcut(encoder.width, spans, sizes[1])

    def decode(
        self, features: Features, observed: Observed, key: Key = None, positions: slice = ALL
    ) -> Outputs:
        noise_key, hiding_key, decoder_key = split_key(key, 3)
        standard = self._standardised(features)
        if noise_key is not None and self.config.feature_noise and not self.reads_labels:
            standard += drifting_noise(noise_key, standard.shape, self.config.feature_noise)
        x = self.projection(standard) if self.projection else standard
        logits = {}
        if self.recognised:
            logits[CLIP.name] = self.logits(CLIP, standard)
            beliefs = jax.lax.stop_gradient(nnx.softmax(logits[CLIP.name]))
            # The features go on beside the recognised actions, since a cue need not have a label.
            x = _weakened(x, hiding_key) + _BELIEF_GAIN * beliefs @ self.recognised.vectors()
        decoded = self.decoder(x, observed, decoder_key, positions)
        heads = (head for head in self.config.heads if head.reads_decoder)
        logits |= {head.name: self.logits(head, decoded) for head in heads}
        to_next, to_soon = self.shortcut(standard, observed, positions) if self.shortcut else (0, 0)
        logits[NEXT.name] += to_next
        if SoonHead.name in logits:
            # What starts soon is mostly what comes next, so its own head learns mainly when.
            logits[SoonHead.name] += (to_soon + nnx.log_softmax(logits[NEXT.name]))[..., None, :]
        return logits

    def predict(
        self, features: Float[Array, "m t d"], observed: Bool[Array, "m t"], positions: slice = LAST
    ) -> Outputs:
        outputs = super().predict(features, observed, positions)
        return {name: x for name, x in outputs.items() if name != CLIP.name}

    def recognise(self, features: Float[Array, "*x d"]) -> Float[Array, "*x a"]:
        return self.logits(CLIP, self._standardised(features))

    def _standardised(self, features: Float[Array, "*x d"]) -> Float[Array, "*x d"]:
        return (features - self.feature_mean[...]) / self.feature_scale[...]


class Shortcut(nnx.Module):
    """A linear path from the features' recent averages to the logits of `next` and of `soon`.

    From a few videos it generalises better than the decoder does.
    """

    def __init__(self, width: int, spans: int, classes: int) -> None:
        self.kernel = nnx.Param(jnp.zeros((width, spans, 2, classes)))
        by_class(self.kernel, axis=-1)

    def __call__(
        self, features: Features, observed: Observed, positions: slice
    ) -> list[Float[Array, "m positions a"]]:
        # Projecting comes before averaging, since there are fewer classes than values.
        x = jnp.where(observed[..., None], jax.lax.stop_gradient(features), 0)
        kernel = self.kernel[...]
        each = x.reshape(-1, len(kernel)) @ kernel.reshape(len(kernel), -1)
        total = summed_averages(each.reshape(*observed.shape, kernel.shape[1], -1))
        return jnp.split(_SHORTCUT_GAIN * total[:, positions], 2, axis=-1)


def _weakened(x: Float[Array, "m t d"], key: Key) -> Float[Array, "m t d"]:
    """Hides the features from half of the training windows, and damps their gradient.

    The decoder then reasons mainly over actions, and an encoder learns mainly to recognise.
    """
    if key is None:
        return x
    is_shown = jax.random.bernoulli(key, 0.5, (len(x), 1, 1))
    return is_shown * jnp.asarray(optax.scale_gradient(x, 0.1))


def drifting_noise(
    key: PRNGKeyArray, shape: tuple[int, ...], share: float
) -> Float[Array, "m t d"]:
    """An offset for each window, plus one that changes every few moments.

    A recogniser errs more on new videos than on its own, and stays wrong for a while. This makes
    it err so in training, where the decoder can learn how far to trust it. Along any direction,
    an offset is on average a `share` of a standardised feature's length.
    """
    m, t, d = shape
    offset_key, phase_key, strength_key = jax.random.split(key, 3)
    offsets = jax.random.normal(offset_key, (m, 3 + t // _DRIFT_MOMENTS, d))
    phase = jax.random.randint(phase_key, (), 0, _DRIFT_MOMENTS)
    drift = offsets[:, 1 + (jnp.arange(t) + phase) // _DRIFT_MOMENTS]
    length = min(d, _MOST_DIMENSIONS) ** 0.5
    strength = jax.random.uniform(strength_key, (m, 1, 1), maxval=2 * share * length)
    # XLA would otherwise draw the noise again in each operation that reads it.
    return jax.lax.optimization_barrier(strength * (offsets[:, :1] + drift))
