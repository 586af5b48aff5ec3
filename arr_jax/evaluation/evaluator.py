"""Runs a model over evaluation batches, to score each target or each moment once."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Shaped
from tqdm.auto import tqdm

from arr_jax.data import pipeline
from arr_jax.data.inputs import Input
from arr_jax.data.stretches import Stretches
from arr_jax.data.windows import Windows
from arr_jax.errors import UserError
from arr_jax.evaluation.metrics import Metrics, Tally
from arr_jax.evaluation.moments import Moments
from arr_jax.example import NO_LABEL, Example, Stretch
from arr_jax.models import ARR, CURRENT, NEXT, Params, with_params
from arr_jax.models.layers import ALL
from arr_jax.parallel.layout import Batching
from arr_jax.parallel.mapping import Mapped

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


def over_examples(
    function: Callable[[ARR, Any], Any],
    model: ARR,
    batching: Batching,
    examples: Windows | Stretches,
    input: Input,
) -> Callable[[Params], Iterator[Any]]:
    """From weights to `function(model, example)` of all the examples, a micro-batch at a time."""
    mapped = Mapped(
        lambda params, example: function(with_params(model, params), example),
        batching,
        input.examples_at_once,
    )

    def run(params: Params) -> Iterator[Any]:
        layout = mapped.layout(params, lambda: pipeline.padding(examples), len(examples))
        size = layout.micro_batch_size
        batches = pipeline.evaluation_batches(examples, size, input.threads, layout.slots(size))
        with contextlib.closing(batches):
            yield from mapped(params, batches, layout)

    return run


def evaluate(
    model: ARR, params: Params, batching: Batching, windows: Windows
) -> tuple[Float[np.ndarray, "targets actions"], Metrics | None]:
    """The next-action probabilities of all targets, and the metrics of recognition."""
    upcoming, recognition, marks = [], Tally(), []
    scorer = over_examples(score_example, model, batching, windows, windows.input)
    with tqdm(desc="evaluate", total=len(windows), unit="target", mininterval=1) as bar:
        for scores, labels, real in scorer(params):
            _require_finite(scores)
            upcoming.append(scores[NEXT.name][real, -1])
            if CURRENT.name in labels:
                clips = real[:, None] & (labels[CURRENT.name] != NO_LABEL)
                recognition.add(scores[CURRENT.name][clips], labels[CURRENT.name][clips])
            bar.update(int(real.sum()))
            marks.append(time.perf_counter())
    if len(marks) > 1:
        rate = (len(windows) - len(upcoming[0])) / (marks[-1] - marks[0])
        logger.info("Scored %.4g targets a second, after the first batch.", rate)
    return np.concatenate(upcoming), recognition.metrics()


def at_moments(
    model: ARR, params: Params, batching: Batching, windows: Windows, horizons: Sequence[float]
) -> Moments:
    """The model's `current` and its uncalibrated `soon`, at every moment of the windows' videos."""

    def answer(model: ARR, stretch: Stretch) -> Any:
        features = model.encode(jnp.asarray(stretch.clips))
        each = model.predict(features[None], jnp.asarray(stretch.observed)[None], ALL)
        return {name: x[0] for name, x in each.items() if name != NEXT.name}, stretch.answered

    stretches, parts = Stretches(windows, training=False), []
    scorer = over_examples(answer, model, batching, stretches, windows.input)
    for scores, answered in scorer(params):
        _require_finite(scores)
        parts.append({name: x[answered] for name, x in scores.items()})
    answers: Any = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return dataclasses.replace(Moments.truth(windows, windows.videos, horizons), **answers)


def _require_finite(scores: dict[str, np.ndarray]) -> None:
    if not all(np.isfinite(x).all() for x in scores.values()):
        raise UserError("the model's scores are not finite. Its training has diverged.")
