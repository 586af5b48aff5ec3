"""The command line: flags in, one function call out."""

import argparse
import json
import logging
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

import arr_jax
from arr_jax import summaries
from arr_jax.config import load_config, with_values
from arr_jax.errors import UserError

_FLAGS = {  # Those that each command takes, besides --config and --workdir.
    "train": ("output", "all_folds"),
    "check": (),
    "prepare": ("shard",),
    "pretrain": (),
    "evaluate": ("output",),
    "extract": ("output",),
    "predict": ("output", "paths"),
    "subactions": ("output", "paths"),
    "report": ("output", "paths"),
    "export": ("output",),
}
_USUAL_OUTPUTS = {"extract": "features", "report": "report.html", "export": "model.zip"}


def main(argv: Sequence[str] | None = None) -> int:
    logger = logging.getLogger("arr_jax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs what it also raises.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run(*_parse(argv))
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from the last checkpoint.", file=sys.stderr)
        return 130
    except Exception as error:
        from arr_jax.parallel import devices  # Not at the top, where JAX would slow --help.

        if not (cause := devices.explain(error)):
            raise
        print(f"error: {cause}", file=sys.stderr)
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _parse(argv: Sequence[str] | None) -> tuple[argparse.Namespace, dict[str, str]]:
    """Returns the flags, and the config keys that the user set."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="arr",
        description="Trains and evaluates ARR, a model that anticipates actions in video.",
        epilog="--config.KEY=VALUE sets any key of the config, as in --config.train.epochs=5.",
        allow_abbrev=False,
    )
    parser.add_argument("command", nargs="?", choices=_FLAGS, default="train")
    parser.add_argument("paths", nargs="*", help="videos to predict, or workdirs to report on")
    parser.add_argument("--config", help="a config file, or a shipped config's name, such as demo")
    parser.add_argument("--workdir", help="the run's folder (default: runs/<config name>)")
    parser.add_argument("--output", help="the file to write, or extract's folder")
    parser.add_argument("--all-folds", action="store_true", help="train every fold, and average")
    parser.add_argument(
        "--shard", metavar="I/N", help="prepare only the I-th of N shares of videos"
    )
    keys = {arg[9:].partition("=")[0] for arg in argv if arg.startswith("--config.")}
    for key in keys:
        parser.add_argument(f"--config.{key}", dest=f".{key}", help=argparse.SUPPRESS)
    flags = parser.parse_intermixed_args(argv)
    return flags, {key: getattr(flags, f".{key}") for key in sorted(keys)}


def _run(flags: argparse.Namespace, changes: dict[str, str]) -> None:
    _require_flags_fit(flags, changes)
    from arr_jax import commands

    workdir = flags.workdir or (flags.config and default_workdir(flags.config, changes))
    match flags.command:
        case "evaluate":
            print(summaries.of_run(arr_jax.evaluate(workdir, changes, flags.output), workdir))
        case "extract":
            from_run = not flags.config or (flags.workdir and _holds_run(workdir))
            arr_jax.extract(
                workdir if from_run else load_config(flags.config), flags.output, changes
            )
        case "predict":
            print(summaries.of_predictions(arr_jax.predict(workdir, flags.paths, flags.output)))
        case "subactions" if flags.paths:
            print(
                summaries.of_segments(arr_jax.find_subactions(workdir, flags.paths, flags.output))
            )
        case "subactions":
            config = with_values(load_config(flags.config or "subactions"), changes)
            print(summaries.of_subactions(arr_jax.subactions(config, workdir)))
        case "report":
            arr_jax.report(flags.paths or [workdir], flags.output)
        case "export":
            arr_jax.export(workdir, flags.output)
        case _ if not flags.config:
            _run_config(flags, commands.stored_config(workdir, changes, flags.all_folds), workdir)
        case _:
            _run_config(flags, with_values(load_config(flags.config), changes), workdir)
    if flags.output:
        each = flags.output.lower().endswith(".mp4") and len(flags.paths) > 1
        print(f"Saved in {flags.output}{', with each name added' if each else ''}")


def _holds_run(workdir: str) -> bool:
    return "://" in workdir or Path(workdir, "checkpoints").expanduser().exists()


def _run_config(flags: argparse.Namespace, config: ConfigDict, workdir: str) -> None:
    if flags.command == "check":
        print(json.dumps(arr_jax.check(config), indent=2))
    elif flags.command == "prepare":
        folder = arr_jax.prepare(config, *map(int, (flags.shard or "1/1").split("/")))
        print(f"The dataset is in {folder}" if folder else f"Shard {flags.shard} is prepared.")
    elif flags.command == "pretrain":
        print(summaries.of_pretraining(arr_jax.pretrain(config, workdir)))
        print(f"To start a run from this decoder: --config.model.decoder.weights={workdir}")
    elif flags.all_folds:
        print(summaries.of_folds(arr_jax.train_folds(config, workdir), workdir))
    else:
        print(summaries.of_run(arr_jax.train(config, workdir, flags.output), workdir))


def _require_flags_fit(flags: argparse.Namespace, changes: dict[str, str]) -> None:
    command = flags.command
    if flags.paths and "paths" not in _FLAGS[command]:
        raise UserError(f"{command} takes no {flags.paths[0]}. Give a run's folder as --workdir.")
    if not (flags.config or flags.workdir or (command == "report" and flags.paths)):
        raise UserError("give a --config, such as --config=demo, or a run's --workdir.")
    for flag in ("output", "all_folds", "shard"):
        if getattr(flags, flag) and flag not in _FLAGS[command]:
            raise UserError(f"{command} takes no --{flag.replace('_', '-')}.")
    if command in _USUAL_OUTPUTS and not flags.output:
        raise UserError(
            f"give {command} a place to write to, as in --output={_USUAL_OUTPUTS[command]}."
        )
    if command == "predict" and not flags.paths:
        raise UserError("give predict one or more videos, as in arr predict cooking.mp4.")
    if command == "subactions" and flags.output and not flags.paths:
        raise UserError("subactions writes into its --workdir. --output goes with new videos.")
    as_stored = command in ("predict", "report", "export") or flags.paths
    if as_stored and (
        ignored := changes.keys() - ({"seed", "data.fold"} if not flags.workdir else set())
    ):
        raise UserError(
            f"{command} takes its config from the workdir. Leave out --config.{min(ignored)}."
        )
    if flags.all_folds and (flags.output or "data.fold" in changes):
        raise UserError("--all-folds goes with neither --output nor data.fold. Leave one out.")
    if flags.shard and not re.fullmatch(r"\d+/\d+", flags.shard):
        raise UserError(f"write --shard as 2/8 for the second of eight, not {flags.shard}.")


def default_workdir(config: str, changes: dict[str, str]) -> str:
    labels = {"data.fold": "fold", "seed": "seed"}
    suffixes = [f"_{label}{changes[key]}" for key, label in labels.items() if key in changes]
    return f"runs/{Path(config).stem}{''.join(suffixes)}"


if __name__ == "__main__":
    sys.exit(main())
