"""Runs a model over evaluation batches, to score each target or each moment once."""

import contextlib
import dataclasses
import functools
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Shaped
from tqdm.auto import tqdm

from arr_jax.data import pipeline
from arr_jax.data.stretches import Stretches
from arr_jax.data.windows import Windows
from arr_jax.errors import UserError
from arr_jax.evaluation.metrics import Metrics, Tally
from arr_jax.evaluation.moments import Moments
from arr_jax.example import NO_LABEL, Example, Stretch
from arr_jax.models import ARR, CURRENT, NEXT, Params, with_params
from arr_jax.models.layers import ALL
from arr_jax.parallel.devices import Layout

logger = logging.getLogger(__name__)


class Scored(NamedTuple):
    """A target's probabilities and labels, by head. Every host receives those of all targets."""

    probabilities: dict[str, Float[ArrayLike, "*b positions classes"]]
    labels: dict[str, Shaped[ArrayLike, "*b t"]]
    real: Bool[ArrayLike, "*b"]


def score_example(model: ARR, example: Example) -> Scored:
    """Scores an example whose windows are the crops of one target, and averages over them."""
    features = model.encode(jnp.asarray(example.clips))[example.windows]
    each = model.predict(features, jnp.asarray(example.observed))
    labels = {name: x[0] for name, x in example.labels.items()}
    return Scored({name: x.mean(axis=0) for name, x in each.items()}, labels, example.real[0])


def make_scorer(model: ARR, params: Params, layout: Layout) -> Callable[[Example], Scored]:
    """A function that scores one micro-batch on all devices, its padding included."""
    return functools.partial(over_examples(score_example, model, layout), params)


def over_examples(
    function: Callable[[ARR, Any], Any], model: ARR, layout: Layout
) -> Callable[[Params, Any], Any]:
    """Compiles a function of one example into one of weights and a micro-batch, giving NumPy."""

    @functools.partial(
        jax.jit, out_shardings=layout.replicated, compiler_options=layout.compiler_options
    )
    def score(params: Params, micro_batches: Any) -> Any:
        examples = jax.tree.map(lambda x: rearrange(x, "i b ... -> (i b) ..."), micro_batches)
        return jax.vmap(functools.partial(function, with_params(model, params)))(examples)

    return lambda params, batch: jax.device_get(score(params, layout.put_batch(batch)))


def evaluate(
    scorer: Callable[[Example], Scored], batches: Iterable[Example], total: int
) -> tuple[Float[np.ndarray, "targets actions"], Metrics | None]:
    """The next-action probabilities of all `total` targets, and the metrics of recognition."""
    upcoming, recognition, marks = [], Tally(), []
    with tqdm(desc="evaluate", total=total, unit="target", mininterval=1) as bar:
        for batch in batches:
            scores, labels, real = jax.tree.map(np.asarray, scorer(batch))
            _require_finite(scores)
            upcoming.append(scores[NEXT.name][real, -1])
            if CURRENT.name in labels:
                clips = real[:, None] & (labels[CURRENT.name] != NO_LABEL)
                recognition.add(scores[CURRENT.name][clips], labels[CURRENT.name][clips])
            bar.update(int(real.sum()))
            marks.append(time.perf_counter())
    if len(marks) > 1:
        rate = (total - len(upcoming[0])) / (marks[-1] - marks[0])
        logger.info("Scored %.4g targets a second, after the first batch.", rate)
    return np.concatenate(upcoming), recognition.metrics()


def batches_of(examples: Windows | Stretches, layout: Layout, threads: int) -> Any:
    """A context that holds the examples' micro-batches, which are read in the background."""
    size = layout.micro_batch_size
    return contextlib.closing(
        pipeline.evaluation_batches(examples, size, threads, layout.slots(size))
    )


def at_moments(
    model: ARR, params: Params, layout: Layout, windows: Windows, horizons: Sequence[float]
) -> Moments:
    """The model's `current` and its uncalibrated `soon`, at every moment of the windows' videos."""

    def answer(model: ARR, stretch: Stretch) -> Any:
        features = model.encode(jnp.asarray(stretch.clips))
        each = model.predict(features[None], jnp.asarray(stretch.observed)[None], ALL)
        return {name: x[0] for name, x in each.items() if name != NEXT.name}, stretch.answered

    scorer, parts = over_examples(answer, model, layout), []
    with batches_of(Stretches(windows, training=False), layout, windows.input.threads) as batches:
        for batch in batches:
            scores, answered = scorer(params, batch)
            _require_finite(scores)
            parts.append({name: x[answered] for name, x in scores.items()})
    answers: Any = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return dataclasses.replace(Moments.truth(windows, windows.videos, horizons), **answers)


def _require_finite(scores: dict[str, np.ndarray]) -> None:
    if not all(np.isfinite(x).all() for x in scores.values()):
        raise UserError("the model's scores are not finite. Its training has diverged.")
