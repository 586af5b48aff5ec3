"""Runs a model over evaluation batches, and scores each target once."""

import functools
import logging
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import numpy as np
from einops import rearrange, reduce
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int
from tqdm.auto import tqdm

from arr_jax.errors import UserError
from arr_jax.evaluation.metrics import Tally
from arr_jax.example import NO_LABEL, Example
from arr_jax.models.arr import ARR, Probabilities
from arr_jax.models.layers import LAST
from arr_jax.models.params import Params, with_params
from arr_jax.parallel.devices import Layout

logger = logging.getLogger(__name__)


class Scored(NamedTuple):
    """What evaluation needs of a target. Every host gets that of all targets."""

    probabilities: Probabilities  # Averaged over the crops.
    labels: Int[ArrayLike, "*b t"]
    real: Bool[ArrayLike, "*b"]


def score_example(model: ARR, example: Example) -> Scored:
    """Scores an example whose windows are the crops of one target."""
    each = model(example, positions=LAST).probabilities()
    averaged = jax.tree.map(lambda x: reduce(x, "m ... -> ...", "mean"), each)
    return Scored(averaged, example.labels[0], example.real[0])


def make_scorer(model: ARR, params: Params, layout: Layout) -> Callable[[Example], Scored]:
    """A function that scores one micro-batch on all devices, its padding included."""

    @functools.partial(
        jax.jit, out_shardings=layout.replicated, compiler_options=layout.compiler_options
    )
    def score(params: Params, micro_batches: Example) -> Scored:
        examples = jax.tree.map(lambda x: rearrange(x, "i b ... -> (i b) ..."), micro_batches)
        return jax.vmap(functools.partial(score_example, with_params(model, params)))(examples)

    return lambda batch: jax.device_get(score(params, layout.put_batch(batch)))


def evaluate(
    scorer: Callable[[Example], Scored], batches: Iterable[Example], total: int
) -> tuple[Float[np.ndarray, "targets actions"], dict[str, float] | None]:
    """The probabilities of the `total` targets, and the figures of recognition."""
    upcoming, recognition, marks = [], Tally(), []
    with tqdm(desc="evaluate", total=total, unit="target", mininterval=1) as bar:
        for batch in batches:
            scores, labels, real = jax.tree.map(np.asarray, scorer(batch))
            if not all(np.isfinite(x).all() for x in jax.tree.leaves(scores)):
                raise UserError("the model's scores are not finite. Its training has diverged.")
            upcoming.append(scores.next[real])
            if scores.current is not None:
                clips = real[:, None] & (labels != NO_LABEL)
                recognition.add(scores.current[clips], labels[clips])
            bar.update(int(real.sum()))
            marks.append(time.perf_counter())
    if len(marks) > 1:
        rate = (total - len(upcoming[0])) / (marks[-1] - marks[0])
        logger.info("Scored %.4g targets a second, after the first batch.", rate)
    return np.concatenate(upcoming), recognition.figures()
