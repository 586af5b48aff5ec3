"""Trains the Node Attention Module in a workdir, and applies a trained one to new videos."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx
from jaxtyping import Float

from arr_jax.config.experiment import DiscoverySpec, Experiment
from arr_jax.data.dataset import Dataset
from arr_jax.discovery import tracks as sources
from arr_jax.discovery.embedding import Embedding
from arr_jax.discovery.instances import FrameExamples, Instance
from arr_jax.discovery.outputs import Findings, segments
from arr_jax.discovery.tracks import Recogniser, Track
from arr_jax.errors import UserError
from arr_jax.evaluation.segmentation import nodes_used
from arr_jax.models import get_params, with_params
from arr_jax.models.layers import call_block
from arr_jax.models.nam import NodeAttention, kmeans, nearest
from arr_jax.parallel.devices import precise
from arr_jax.runs import Recipe, Weights, Workdir
from arr_jax.runs.resuming import optimise
from arr_jax.runs.starting import starting_encoder
from arr_jax.stages.extract import extract
from arr_jax.training.nam_losses import nam_loss

_NODES = 8  # Where neither the config nor fine labels give a number.
_FRAMES_AT_ONCE = 1024


def discover(
    experiment: Experiment, run: Workdir, recipe: Recipe, data: Dataset, labeller: Recogniser | None
) -> tuple[dict[str, Any], Findings]:
    """Trains or resumes. Returns what `results.json` holds, and the nodes that were found."""
    spec, start = experiment.discovery, starting_encoder(experiment.start, data.input)
    stored = extract(experiment.extract, data.input, start).videos
    tracks = {video: Track.of(features) for video, features in stored.items()}
    actions = labeller(tracks) if labeller else sources.annotated(data, tracks)
    instances = sources.find_instances(spec.instances, actions)
    labels = sources.fine_labels(experiment, data, tracks)
    count = spec.nodes or (labels and _labels_present(labels)) or _NODES
    if (frames := sum(len(x.rows) for x in instances)) < max(count, 2):
        raise UserError(f"the actions have {frames} frames, too few for {count} nodes. Add videos.")

    timed = spec.instances == "videos"
    spans = [len(tracks[x.video].times if timed else x.rows) for x in instances]
    features = [track.features for track in tracks.values()]
    embedding = Embedding.fit(features, float(np.mean(spans)), timed, spec.plan.seed)
    embedded = {video: embedding(track.features) for video, track in tracks.items()}
    examples = FrameExamples(embedded, instances, spec.plan.steps or 1, spec.across)
    run.create(recipe, data, start)
    front = start.with_part("embedding", embedding._asdict(), "these videos")
    model = _train(spec, run, examples, count, front)

    times = {video: track.times for video, track in tracks.items()}
    found = Findings(times, {v: _attend(model, x) for v, x in embedded.items()}, instances, labels)
    centroids = kmeans(examples.foreground, count, spec.plan.seed)
    slices = {video: np.zeros(len(x), int) for video, x in times.items()}
    for video, _, rows in instances:
        slices[video][rows] = np.arange(len(rows)) * count // len(rows)
    results = {
        **found.metrics(found.nodes),
        "nodes": count,
        "nodes_used": nodes_used(found.foreground(found.nodes), count),
        "kmeans": found.metrics({video: nearest(x, centroids) for video, x in embedded.items()}),
        "equal_slices": found.metrics(slices),
        "videos": len(tracks),
        "instances": len(instances),
        "frames": frames,
        "started_from": dict(start.origin),
        "workdir": str(run),
    }
    return results, found


def apply(experiment: Experiment, run: Workdir, paths: Sequence[Path]) -> list[dict[str, Any]]:
    """The sub-action segments of whole videos or, for a run on stored features, of `.npy` files."""
    weights = run.restore()
    embedding = Embedding(**weights.part("embedding"))
    count, width = weights.params["nodes"].shape
    model = with_params(NodeAttention(width, count, rngs=nnx.Rngs(0)), weights.params)
    input = experiment.input.open_files(paths, len(embedding.mean))
    stored = extract(experiment.extract, input, weights).videos
    rows: list[dict[str, Any]] = []
    for name in map(str, paths):
        track = Track.of(stored[name])
        nodes = _attend(model, embedding(track.features)).argmax(axis=1)
        whole = Instance(name, sources.WHOLE_VIDEO, np.arange(len(nodes)))
        rows += segments(whole, track.times, nodes)
    return rows


def _train(
    spec: DiscoverySpec, run: Workdir, examples: FrameExamples, count: int, front: Weights
) -> NodeAttention:
    """Trains NAM. `front` holds the encoder and the embedding, which new videos will need."""
    model = NodeAttention(examples.foreground.shape[1], count, rngs=nnx.Rngs(spec.plan.seed))
    if run.checkpoints.exist():
        weights = run.checkpoints.restore()
    else:
        model.start_from(examples.foreground, spec.plan.seed)
        weights = Weights(get_params(model))
        run.checkpoints.save_frozen(front.params | weights.split(model)[1])
    settings: dict[str, Any] = {"noise": spec.noise, "confident": spec.confident}
    loss = functools.partial(nam_loss, weights=spec.weights, **settings)
    optimise(model, loss, weights, examples, spec.plan, run.checkpoints)
    return with_params(model, run.checkpoints.restore().of(model))


def _attend(model: NodeAttention, x: Float[np.ndarray, "t d"]) -> Float[np.ndarray, "t nodes"]:
    """Each frame's attention. Frames go in pieces of one size, so that it compiles once."""
    padded = np.pad(x, [(0, -len(x) % _FRAMES_AT_ONCE), (0, 0)])
    pieces = np.split(padded, len(padded) // _FRAMES_AT_ONCE)
    return np.concatenate([precise(call_block)(model, piece) for piece in pieces])[: len(x)]


def _labels_present(labels: sources.Labels) -> int:
    return len(np.setdiff1d(np.concatenate(list(labels.frames.values())), [len(labels.names)]))
