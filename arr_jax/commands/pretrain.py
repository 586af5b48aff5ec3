"""The `pretrain` command."""

from typing import Any

from ml_collections import ConfigDict

from arr_jax.commands.setup import PathLike, begin, open_data, recipe_of
from arr_jax.config.experiment import Experiment
from arr_jax.data.dataset import Dataset
from arr_jax.data.footage import Corpus, require_videos
from arr_jax.errors import UserError
from arr_jax.files import read_json
from arr_jax.runs import Weights, Workdir
from arr_jax.runs.starting import starting_weights
from arr_jax.stages import pretrain as stage
from arr_jax.stages.extract import extract
from arr_jax.stages.prepare import prepare
from arr_jax.training.loop import Hooks
from arr_jax.vocabulary import Vocabulary


def pretrain(config: ConfigDict, workdir: PathLike, hooks: Hooks = ()) -> dict[str, Any]:
    """Pre-trains the decoder, or resumes. Returns what `results.json` holds under `pretrain`.

    With `pretrain.videos`, it needs no annotations.
    """
    experiment, run = begin(config), Workdir(workdir)
    if not experiment.pretrain:
        raise UserError(
            "this config does not pre-train. That needs pretrain.steps above 0, input other than "
            "labels, train.moments=targets, and neither model.decoder.weights nor init_from."
        )
    run.require_ours()
    require_videos(experiment.pretrain.folders)
    if experiment.pretrain.folders and not experiment.data.is_annotated:
        data = Dataset(Vocabulary(()), {"train": [], "val": []}, experiment.input)
    else:
        data = open_data(experiment, run)
    with run.holding(recipe := recipe_of(experiment, run, data).with_footage()):
        if not run.pretraining.metrics():
            start = starting_weights(experiment.start, experiment.model, data)
            run.create(recipe, data, start)
            pretrain_decoder(experiment, run, data, start, hooks)
        metrics = read_json(run.pretraining.results)
        if not run.results_file.exists():
            run.write({run.results_file.name: {"pretrain": metrics}})
        return metrics


def pretrain_decoder(
    experiment: Experiment, run: Workdir, data: Dataset, start: Weights, hooks: Hooks
) -> None:
    """Extracts the starting encoder's features of the unlabelled video, and pre-trains on them."""
    spec = experiment.pretrain
    assert spec
    corpus = Corpus.of(data, spec.folders)
    input = prepare(data.input.only(corpus.videos)).resampled(spec.sampling)
    features = extract(experiment.extract, input, start, corpus)
    stage.pretrain(spec, run.pretraining, corpus, features, start, hooks)
