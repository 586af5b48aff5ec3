"""Trains the Node Attention Module in a workdir, and applies a trained one to new videos."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx
from jaxtyping import Float
from ml_collections import ConfigDict

from arr_jax import build, stages, weights
from arr_jax.config import reads_pixels
from arr_jax.data import pipeline
from arr_jax.data.dataset import Dataset
from arr_jax.data.sources.features import features_of_width
from arr_jax.data.sources.video import open_videos
from arr_jax.discovery import tracks as sources
from arr_jax.discovery.embedding import Embedding
from arr_jax.discovery.instances import FrameExamples, Instance
from arr_jax.discovery.outputs import Findings, segments
from arr_jax.discovery.tracks import Track
from arr_jax.errors import UserError
from arr_jax.evaluation.segmentation import nodes_used
from arr_jax.extraction import Extractor
from arr_jax.models.layers import call_block
from arr_jax.models.nam import NodeAttention, kmeans, nearest
from arr_jax.models.params import Params, get_params, with_params
from arr_jax.training import loop
from arr_jax.training.nam_losses import nam_loss
from arr_jax.workdir import Workdir

_NODES = 8  # Where neither the config nor fine labels give a number.
_FRAMES_AT_ONCE = 1024
_MEASURED = ("mean", "spread")


def discover(config: ConfigDict, run: Workdir, data: Dataset) -> dict[str, Any]:
    """Trains or resumes, then writes what it finds. Returns what `results.json` holds."""
    start = weights.Start({}, {"encoder": "stored features"}, [])
    stored = data.videos
    if reads_pixels(config):
        start = weights.starting_encoder(config, data)
        stored = Extractor.of(config, start).features(data.videos)
    tracks = {video: Track.of(features) for video, features in stored.items()}
    instances, labels = (
        sources.find_instances(config, data, tracks),
        sources.fine_labels(config, data, tracks),
    )
    count = config.subactions.nodes or (labels and _labels_present(labels)) or _NODES
    if (frames := sum(len(x.rows) for x in instances)) < max(count, 2):
        raise UserError(f"the actions have {frames} frames, too few for {count} nodes. Add videos.")

    timed = sources.source_of_instances(config) == "videos"
    spans = [len(tracks[x.video].times if timed else x.rows) for x in instances]
    features = [track.features for track in tracks.values()]
    embedding = Embedding.fit(features, float(np.mean(spans)), timed, config.seed)
    embedded = {video: embedding(track.features) for video, track in tracks.items()}
    examples = FrameExamples(embedded, instances, config.subactions.steps, config.subactions.across)
    stages.create(config, run, data, start, kind="nam")
    first_stage = {f"embedding.{name}": value for name, value in embedding._asdict().items()}
    model = _train(config, run, examples, count, start.params | first_stage)

    times = {video: track.times for video, track in tracks.items()}
    found = Findings(times, {v: _attend(model, x) for v, x in embedded.items()}, instances, labels)
    centroids = kmeans(examples.foreground, count, config.seed)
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
        "started_from": start.origin,
        "workdir": str(run),
    }
    run.folder.write(lambda: found.save(run.path, data.videos if reads_pixels(config) else {}))
    run.write({run.results.name: results})
    return results


def apply(run: Workdir, paths: Sequence[Path]) -> list[dict[str, Any]]:
    """The sub-action segments of whole videos or, for a run on stored features, of `.npy` files."""
    config, frozen = run.config(), run.checkpoints.load_frozen()
    embedding = Embedding(*(frozen[f"embedding.{name}"] for name in Embedding._fields))
    params = run.checkpoints.load_trained() | frozen
    count, width = params["nodes"].shape
    model = with_params(NodeAttention(width, count, rngs=nnx.Rngs(0)), params)
    rows: list[dict[str, Any]] = []
    for path, track in zip(
        paths, _new_tracks(config, run, frozen, paths, len(embedding.mean)), strict=True
    ):
        nodes = _attend(model, embedding(track.features)).argmax(axis=1)
        whole = Instance(str(path), sources.WHOLE_VIDEO, np.arange(len(nodes)))
        rows += segments(whole, track.times, nodes)
    return rows


def _new_tracks(
    config: ConfigDict, run: Workdir, frozen: Params, paths: Sequence[Path], width: int
) -> Iterable[Track]:
    if reads_pixels(config):
        extractor = Extractor.of(config, weights.Start(frozen, run.provenance().started_from, []))
        stored = extractor.features({str(video.path): video for video in open_videos(paths)})
        return (Track.of(stored[str(path)]) for path in paths)
    lookahead = config.data.feature_lookahead or 0
    return (Track.of(features_of_width(path, config.data.fps, lookahead, width)) for path in paths)


def _train(
    config: ConfigDict, run: Workdir, examples: FrameExamples, count: int, stored: Params
) -> NodeAttention:
    """Returns the trained module. `stored` is saved beside it, for use on new videos."""
    settings, foreground = config.subactions, examples.foreground
    model = NodeAttention(foreground.shape[1], count, rngs=nnx.Rngs(config.seed))
    model.start_from(foreground, config.seed)
    trained = get_params(model)
    frozen = {name: trained.pop(name) for name in _MEASURED}
    if not run.checkpoints.exist():
        run.checkpoints.save_frozen(stored | frozen)
    objective = functools.partial(
        nam_loss,
        weights=settings.weights.to_dict(),
        noise=settings.noise,
        confident=settings.exploration == "confident",
    )
    intervals = config.train.log_every, config.train.checkpoint_every
    plan = loop.Plan(
        "subactions", settings.steps, settings.learning_rate, 0, 0, config.seed, *intervals
    )
    layout = build.vector_layout(config, batch_size=1)
    batches = functools.partial(
        pipeline.training_batches, examples, 1, seed=config.seed, threads=1, slots=layout.slots(1)
    )
    trained = loop.run(
        model, objective, trained, layout.put_params(frozen), batches, plan, layout, run.checkpoints
    )
    return with_params(model, trained | frozen)


def _attend(model: NodeAttention, x: Float[np.ndarray, "t d"]) -> Float[np.ndarray, "t nodes"]:
    """In pieces of one size, so that it compiles once."""
    padded = np.pad(x, [(0, -len(x) % _FRAMES_AT_ONCE), (0, 0)])
    pieces = np.split(padded, len(padded) // _FRAMES_AT_ONCE)
    return np.concatenate([call_block(model, piece) for piece in pieces])[: len(x)]


def _labels_present(labels: sources.Labels) -> int:
    return len(np.setdiff1d(np.concatenate(list(labels.frames.values())), [len(labels.names)]))
