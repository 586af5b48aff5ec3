"""Runs a model over evaluation batches, and scores each target once."""

import functools
import logging
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax
import numpy as np
from einops import rearrange, reduce
from jaxtyping import Array, Float
from tqdm.auto import tqdm

from arr_jax.devices import Layout
from arr_jax.errors import UserError
from arr_jax.evaluation.metrics import Tally
from arr_jax.example import NO_LABEL, Example
from arr_jax.models.arr import ARR
from arr_jax.models.params import Params, with_params

logger = logging.getLogger(__name__)


class Scores(NamedTuple):
    """Probabilities, averaged over the crops."""

    current: Float[Array, "*b t classes"] | None  # Of each clip, with *unknown* as the last class.
    next: Float[Array, "*b actions"]  # Of the target, which is never *unknown*.


def score_example(model: ARR, example: Example) -> Scores:
    """Scores an example whose windows are the crops of one target."""
    logits = model(example)

    def averaged(logits: Float[Array, "m ..."]) -> Float[Array, "..."]:
        return reduce(jax.nn.softmax(logits), "m ... -> ...", "mean")

    current = None if logits.current is None else averaged(logits.current)
    return Scores(current, next=averaged(logits.next[:, -1, :-1]))


def make_scorer(model: ARR, params: Params, layout: Layout) -> Callable[[Example], Scores]:
    """A function that scores a batch on all devices."""

    @functools.partial(jax.jit, compiler_options=layout.compiler_options)
    def score(params: Params, micro_batches: Example) -> Scores:
        each = jax.vmap(functools.partial(score_example, with_params(model, params)))
        return jax.lax.map(each, micro_batches)

    def scorer(batch: Example) -> Scores:
        scores = jax.device_get(score(params, layout.place(batch)))
        return jax.tree.map(
            lambda x: rearrange(x, "i b ... -> (i b) ...")[: len(batch.real)], scores
        )

    return scorer


def evaluate(
    scorer: Callable[[Example], Scores], batches: Iterable[Example], total: int
) -> tuple[Float[np.ndarray, "targets actions"], dict[str, float] | None]:
    """The probabilities of the `total` targets, and the figures of recognition."""
    upcoming, recognition, marks = [], Tally(), []
    with tqdm(desc="evaluate", total=total, unit="target", mininterval=1) as bar:
        for batch in batches:
            scores = scorer(batch)
            real, labels = batch.real[:, 0], batch.labels[:, 0]
            if not all(np.isfinite(x).all() for x in jax.tree.leaves(scores)):
                raise UserError("the model's scores are not finite. Its training has diverged.")
            upcoming.append(np.asarray(scores.next)[real])
            if scores.current is not None:
                clips = real[:, None] & (labels != NO_LABEL)
                recognition.add(np.asarray(scores.current)[clips], labels[clips])
            bar.update(int(real.sum()))
            marks.append(time.perf_counter())
    if len(marks) > 1:
        rate = (total - len(upcoming[0])) / (marks[-1] - marks[0])
        logger.info("Scored %.4g targets a second, after the first batch.", rate)
    return np.concatenate(upcoming), recognition.figures()
