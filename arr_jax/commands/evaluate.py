"""The `evaluate` command."""

from pathlib import Path
from typing import Any

from arr_jax.commands import setup
from arr_jax.commands.setup import Changes, PathLike
from arr_jax.config.experiment import Experiment
from arr_jax.data.windows import Windows
from arr_jax.evaluation import Predictions, Results
from arr_jax.parallel import devices
from arr_jax.runs import Workdir
from arr_jax.runs.recipe import EVALUATION
from arr_jax.stages.extract import freeze
from arr_jax.stages.fit import examples
from arr_jax.stages.prepare import prepare
from arr_jax.stages.score import score


def evaluate(
    workdir: PathLike, changes: Changes = None, output: PathLike | None = None
) -> dict[str, Any]:
    """Scores a run's last checkpoint. `changes` sets keys such as `data.eval_split`."""
    run, path = setup.open_run(workdir, changes), setup.as_output(output)
    run.require_trained()
    with run.lock():
        experiment = setup.begin(setup.config_of(run, changes), trained_with=setup.config_of(run))
        data = setup.open_data(experiment, run, path)
        run.require_recipe(setup.recipe_of(experiment, run, data), free=EVALUATION)
        training, scored = (Windows(data, experiment.labelling, training=x) for x in (True, False))
        scored = scored.reading(prepare(data.input.only(set(scored.videos))))
        return score_run(experiment, run, training, scored, path)[0].to_dict()


def score_run(
    experiment: Experiment, run: Workdir, training: Windows, scored: Windows, output: Path | None
) -> tuple[Results, Predictions]:
    """Restores the last checkpoint, and scores it on the `scored` windows."""
    devices.release_memory()
    weights = run.restore()
    scored = freeze(experiment.extract, scored, weights)
    last_step = experiment.fit.plan.total_steps(examples(experiment.fit, training).count)
    return score(experiment.score, run, training, scored, weights, last_step, output)
