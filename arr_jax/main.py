"""The command line: flags in, one function call out."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import arr_jax
from arr_jax.config import load_config, with_values
from arr_jax.errors import UserError


def main(argv: Sequence[str] | None = None) -> int:
    logger = logging.getLogger("arr_jax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    try:
        _run(*_parse(argv))
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. The same command goes on from the last checkpoint.", file=sys.stderr)
        return 130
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
    commands = ("train", "check", "evaluate")
    parser.add_argument("command", nargs="?", choices=commands, default="train")
    parser.add_argument("--config", help="a config file, or a shipped config's name, such as demo")
    parser.add_argument("--workdir", help="the run's folder (default: runs/<config name>)")
    keys = {arg[9:].partition("=")[0] for arg in argv if arg.startswith("--config.")}
    for key in keys:
        parser.add_argument(f"--config.{key}", dest=f".{key}", help=argparse.SUPPRESS)
    flags = parser.parse_args(argv)
    return flags, {key: getattr(flags, f".{key}") for key in sorted(keys)}


def _run(flags: argparse.Namespace, changes: dict[str, str]) -> None:
    if not flags.config and not (flags.command == "evaluate" and flags.workdir):
        or_workdir = ", or the run's --workdir" if flags.command == "evaluate" else ""
        raise UserError(f"give a --config, such as --config=demo{or_workdir}.")
    workdir = flags.workdir or default_workdir(flags.config, changes)
    if flags.command == "evaluate":
        print(summary(arr_jax.evaluate(workdir, changes), workdir))
        return
    config = with_values(load_config(flags.config), changes)
    if flags.command == "check":
        print(json.dumps(arr_jax.check(config), indent=2))
    else:
        print(summary(arr_jax.train(config, workdir), workdir))


def default_workdir(config: str, changes: dict[str, str]) -> str:
    labels = {"data.fold": "fold", "seed": "seed"}
    suffixes = [f"_{label}{changes[key]}" for key, label in labels.items() if key in changes]
    return f"runs/{Path(config).stem}{''.join(suffixes)}"


def summary(results: dict[str, Any], workdir: str) -> str:
    rows = {f"next {part}": results.get(part) for part in ("action", "verb", "noun")}
    rows |= {f"baseline: {name}": figures for name, figures in results["baselines"].items()}
    rows["recognition"] = results["recognition"]
    rows["baseline: most frequent"] = results["recognition_baseline"]
    columns = ("top1", "top5", "mean_top1", "mean_top5")
    caveat = ", which the model was trained on" if results["trained_on_split"] else ""
    lines = [
        f"{results['targets']} targets of {results['split']}{caveat}, at step {results['step']}:",
        " " * 26 + "".join(f"{column:>11}" for column in columns),
        *(
            f"{name:26}" + "".join(f"{figures[column]:11.1f}" for column in columns)
            for name, figures in rows.items()
            if figures
        ),
        f"Saved in {Path(workdir, 'results.json')}",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
