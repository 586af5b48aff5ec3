"""Calls the function behind each subcommand, and prints what it returns."""

import argparse
import json
import re
from pathlib import Path

from ml_collections import ConfigDict

import arr_jax
from arr_jax.cli import terminal
from arr_jax.cli.flags import AS_STORED, COMMANDS
from arr_jax.commands.setup import open_run, stored_config
from arr_jax.config.parsing import load_config, with_values
from arr_jax.errors import UserError
from arr_jax.reporting import summaries


def run(flags: argparse.Namespace, changes: dict[str, str]) -> None:
    _require_flags_fit(flags, changes)
    workdir = flags.workdir or (flags.config and default_workdir(flags.config, changes))

    def config() -> ConfigDict:
        if flags.config:
            return with_values(load_config(flags.config), changes)
        return stored_config(workdir, changes, flags.all_folds)

    match flags.command:
        case "train" if flags.all_folds:
            print(terminal.of_folds(arr_jax.train_folds(config(), workdir), workdir))
        case "train":
            print(terminal.of_run(arr_jax.train(config(), workdir, flags.output), workdir))
        case "check":
            print(json.dumps(arr_jax.check(config(), flags.workdir), indent=2))
        case "prepare":
            folder = arr_jax.prepare(config(), *map(int, (flags.shard or "1/1").split("/")))
            print(f"The dataset is in {folder}" if folder else f"Shard {flags.shard} is prepared.")
        case "pretrain":
            print(summaries.of_pretraining(arr_jax.pretrain(config(), workdir)))
            print(f"To start a run from this decoder: --config.model.decoder.weights={workdir}")
        case "evaluate":
            print(terminal.of_run(arr_jax.evaluate(workdir, changes, flags.output), workdir))
        case "extract":
            from_run = not flags.config or (flags.workdir and open_run(workdir, changes).is_trained)
            arr_jax.extract(workdir if from_run else config(), flags.output, changes)
        case "predict":
            print(terminal.of_predictions(arr_jax.predict(workdir, flags.paths, flags.output)))
        case "export":
            arr_jax.export(workdir, flags.output)
        case "report":
            arr_jax.report(flags.paths or [workdir], flags.output)
        case "subactions" if flags.paths:
            print(terminal.of_segments(arr_jax.find_subactions(workdir, flags.paths, flags.output)))
        case "subactions":
            given = with_values(load_config(flags.config or "subactions"), changes)
            print(terminal.of_subactions(arr_jax.subactions(given, workdir)))
    if flags.output:
        each = flags.output.lower().endswith(".mp4") and len(flags.paths) > 1
        print(f"Saved in {flags.output}{', with each name added' if each else ''}")


def default_workdir(config: str, changes: dict[str, str]) -> str:
    labels = {"data.fold": "fold", "seed": "seed"}
    suffixes = [f"_{label}{changes[key]}" for key, label in labels.items() if key in changes]
    return f"runs/{Path(config).stem}{''.join(suffixes)}"


def _require_flags_fit(flags: argparse.Namespace, changes: dict[str, str]) -> None:
    command = flags.command
    example = f"as in arr {command} {COMMANDS[command].example}"
    if not (flags.config or flags.workdir or (command == "report" and flags.paths)):
        raise UserError(f"give a --config or a run's --workdir, {example}")
    if command in ("extract", "report", "export") and not flags.output:
        raise UserError(f"give {command} a place to write to, {example}")
    if command == "predict" and not flags.paths:
        raise UserError(f"give predict one or more videos, {example}")
    if command == "subactions" and flags.output and not flags.paths:
        raise UserError("subactions writes into its --workdir. --output goes with new videos.")
    ignored = changes.keys() - (set() if flags.workdir else {"seed", "data.fold"})
    if (command in AS_STORED or flags.paths) and ignored:
        raise UserError(
            f"{command} takes its config from the workdir. Leave out --config.{min(ignored)}."
        )
    if flags.all_folds and (flags.output or "data.fold" in changes):
        raise UserError("--all-folds goes with neither --output nor data.fold. Leave one out.")
    if flags.shard and not re.fullmatch(r"\d+/\d+", flags.shard):
        raise UserError(f"write --shard as 2/8 for the second of eight, not {flags.shard}.")
