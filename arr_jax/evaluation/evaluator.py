"""Runs a model over evaluation batches, and scores each target once."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from einops import rearrange, reduce
from jaxtyping import Array, Float
from tqdm.auto import tqdm

from arr_jax.data.segments import Vocabulary
from arr_jax.devices import Layout
from arr_jax.errors import UserError
from arr_jax.evaluation.metrics import Tally
from arr_jax.example import NO_LABEL, Example
from arr_jax.models.arr import ARR
from arr_jax.models.params import Params, with_params


class Scores(NamedTuple):
    """Probabilities, averaged over the crops."""

    current: Float[Array, "*b t classes"]  # Of each clip, with *unknown* as the last class.
    next: Float[Array, "*b actions"]  # Of the target, which is never *unknown*.


def score_example(model: ARR, example: Example) -> Scores:
    """Scores an example whose windows are the crops of one target."""
    logits = model(example)
    return Scores(
        current=reduce(jax.nn.softmax(logits.current), "m t a -> t a", "mean"),
        next=reduce(jax.nn.softmax(logits.next[:, -1, :-1]), "m a -> a", "mean"),
    )


def make_scorer(model: ARR, params: Params, layout: Layout) -> Callable[[Example], Scores]:
    """A function that scores a batch on all devices."""

    @jax.jit
    def score(params: Params, micro_batches: Example) -> Scores:
        each = jax.vmap(functools.partial(score_example, with_params(model, params)))
        return jax.lax.map(each, micro_batches)

    def scorer(batch: Example) -> Scores:
        scores = jax.device_get(score(params, layout.place(batch)))
        return Scores(*(rearrange(x, "i b ... -> (i b) ...")[: len(batch.real)] for x in scores))

    return scorer


def evaluate(
    scorer: Callable[[Example], Scores],
    batches: Iterable[Example],
    vocabulary: Vocabulary,
    total: int,
) -> dict[str, Any]:
    """The model's figures in `results.json`. The progress bar expects `total` targets."""
    parts = {"verb": vocabulary.verbs, "noun": vocabulary.nouns}
    anticipation = {"action": Tally()} | {p: Tally(names) for p, names in parts.items() if names}
    recognition, count = Tally(), 0
    with tqdm(desc="evaluate", total=total, unit="target", mininterval=1) as bar:
        for batch in batches:
            current, upcoming = map(np.asarray, scorer(batch))
            real, labels = batch.real[:, 0], batch.labels[:, 0]
            if not (np.isfinite(current).all() and np.isfinite(upcoming).all()):
                raise UserError("the model's scores are not finite. Its training has diverged.")
            for tally in anticipation.values():
                tally.add(upcoming[real], batch.next_labels[real, 0, -1])
            clips = real[:, None] & (labels != NO_LABEL)
            recognition.add(current[clips], labels[clips])
            count += int(real.sum())
            bar.update(int(real.sum()))
    tallies = anticipation | {"recognition": recognition}
    return {"targets": count} | {name: tally.figures() for name, tally in tallies.items()}
