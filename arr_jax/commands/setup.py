"""What commands do before any work: resolve the config, join the hosts, and open the data."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from arr_jax.config.checks import check_config
from arr_jax.config.defaults import default_config
from arr_jax.config.experiment import Experiment
from arr_jax.config.parsing import with_values
from arr_jax.config.resolve import resolve
from arr_jax.data import demo, loading, mismatches, stretches, windows
from arr_jax.data.dataset import Dataset
from arr_jax.data.recordings import Past
from arr_jax.errors import UserError, raise_problems
from arr_jax.evaluation import submission
from arr_jax.parallel import devices, hosts
from arr_jax.runs import Recipe, Workdir

type PathLike = str | os.PathLike[str]
type Changes = Mapping[str, Any] | None


def begin(config: ConfigDict, trained_with: ConfigDict | None = None) -> Experiment:
    """Resolves a config, and readies the hosts and the devices for it."""
    experiment = resolve(config, trained_with)
    _join_hosts(experiment.settings)
    devices.keep_compilations()
    return experiment


def dataset(experiment: Experiment, run: Workdir | None = None) -> Dataset:
    """Opens the dataset. Its videos keep the sides that they had in `run`, or in `init_from`."""
    past, name = Past(), experiment.start.init_from
    if run and run.kind():
        past = run.past(goes_on=True)
    elif name and (source := Workdir(name)).is_run:
        past = source.past(goes_on=False)
    return loading.dataset(experiment.data, experiment.input, past)


def open_data(
    experiment: Experiment, run: Workdir | None = None, output: Path | None = None
) -> Dataset:
    """Opens the dataset for a run of ARR, and verifies all that can be verified before any work."""
    data = dataset(experiment, run)
    if output:
        submission.require_possible(data.vocabulary, output)
    unreadable = stretches.unreadable if experiment.timeline else windows.unreadable
    raise_problems([*mismatches.copies_across_splits(data), *unreadable(data)])
    return data


def recipe_of(experiment: Experiment, run: Workdir, data: Dataset, kind: str = "arr") -> Recipe:
    """The experiment's recipe. Refuses other media for a run that did not record its own."""
    recipe = Recipe.of(experiment.settings, data, kind)
    if data.is_version_1 and (earlier := _as_last_read(experiment, run)):
        run.require_unchanged(Recipe.of(experiment.settings, earlier, kind).other_media(recipe))
    return recipe


def open_run(workdir: PathLike, changes: Changes = None) -> Workdir:
    """An existing run's folder. Any hosts that `changes` name are joined before it is read."""
    _join_hosts(changes or {})
    return Workdir(workdir)


def config_of(run: Workdir, changes: Changes = None) -> ConfigDict:
    """The config that a run stored, with any `changes`."""
    return with_values(default_config(), {**run.settings(), **(changes or {})})


def stored_config(workdir: PathLike, changes: Changes, all_folds: bool = False) -> ConfigDict:
    """The config with which to go on with a run, or with a folder of folds."""
    run = open_run(workdir, changes)
    folds = run.folds()
    if not (folds if all_folds else run.is_run):
        remedy = "To go on with its folds, add --all-folds." if folds else "Give a --config."
        raise UserError(f"{run} holds no {'folds' if all_folds else 'run'}. {remedy}")
    return config_of(run.within(folds[0]) if all_folds else run, changes)


def demo_table(config: ConfigDict) -> Path:
    """Renders the config's `data.demo_videos`, and returns the table that lies beside them."""
    return demo.render(Path(config.data.cache).expanduser(), config.data.demo_videos)


def as_list(given: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def as_paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(x).expanduser() for x in as_list(given)]


def as_output(given: PathLike | None) -> Path | None:
    return Path(given).expanduser() if given else None


def _as_last_read(experiment: Experiment, run: Workdir) -> Dataset | None:
    """The dataset on the media that `run` last read, if that lay elsewhere and is still there."""
    spec, stored = experiment.data, resolve(config_of(run)).data
    if not stored.annotations or stored.media_folder() == spec.media_folder().absolute():
        return None
    there = dataclasses.replace(spec, media=stored.media_folder())
    try:
        return loading.dataset(there, experiment.input, run.past(goes_on=True))
    except UserError:
        return None


def _join_hosts(values: Mapping[str, Any]) -> None:
    keys = {key: value for key, value in values.items() if key.startswith("distributed.")}
    config = with_values(default_config(), keys)
    check_config(config)
    given = config.distributed
    hosts.join(given.coordinator, given.num_processes, given.process_id, given.auto)
