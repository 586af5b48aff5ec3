"""The subcommands, their flags and their help. It imports no JAX, so that help is quick."""

import argparse
import difflib
import importlib.metadata
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from arr_jax.config.parsing import closest_key
from arr_jax.errors import UserError

INTRODUCTION = """\
arr anticipates actions in video. To see it learn, on videos that it renders itself:

  arr --config=demo

arr --help lists the commands, and arr COMMAND --help explains one."""


class Command(NamedTuple):
    summary: str
    example: str
    output: str = ""  # The help of each of these flags. A command without it refuses the flag.
    paths: str = ""


_SUBMISSION = "a zip file for an EK100 submission"
COMMANDS = {
    "train": Command(
        "train and score a model, or resume (the default command)",
        "--config=custom --config.data.annotations=segments.csv --config.train.epochs=5",
        _SUBMISSION,
    ),
    "check": Command("verify annotations and media, and print their counts", "--config=demo"),
    "prepare": Command("store videos as frames that are quick to read", "--config=ek100"),
    "pretrain": Command("pre-train the decoder on unlabelled video", "--config=demo_paper"),
    "evaluate": Command(
        "score a run's last checkpoint again",
        "--workdir=runs/demo --config.data.eval_split=train",
        _SUBMISSION,
    ),
    "extract": Command(
        "write an encoder's features of every video",
        "--workdir=runs/demo --output=features",
        "the folder to write",
    ),
    "predict": Command(
        "give the current action and what is coming, through videos",
        "cooking.mp4 --workdir=runs/demo --output=rows.csv",
        "a .jsonl or .csv file, or an .mp4 copy with captions",
        "the videos, or .npy files for a run on stored features",
    ),
    "export": Command(
        "write a model that needs only JAX",
        "--workdir=runs/demo --output=model.zip",
        "the zip file to write",
    ),
    "report": Command(
        "write one HTML page about a run, or tables across runs",
        "runs/demo --output=report.html",
        "the page to write",
        "the workdirs",
    ),
    "subactions": Command(
        "find the sub-actions inside actions",
        "--config=subactions_demo",
        "a .csv file for the segments of new videos",
        "new videos, to apply the trained module to",
    ),
}
AS_STORED = ("predict", "report", "export")  # The commands that change no key of a run's config.
_CONFIG_HELP = {
    False: "a config file, or a shipped config's name; --config.KEY=VALUE sets any of its keys",
    True: "a config's name, which stands for its default --workdir",
}
_SWITCHES = ("-h", "--help", "--version", "--all-folds")  # The flags that take no value.


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See {self.prog} --help.")


def parse(argv: Sequence[str]) -> tuple[argparse.Namespace, dict[str, str]]:
    """Returns the command with its flags, and the config keys that the user set."""
    top, parsers = _parsers()
    command, rest = _split_command(argv)
    if "--version" in rest or (not command and {"-h", "--help"} & set(rest)):
        top.parse_args(["--version" if "--version" in rest else "--help"])
    command = command or "train"
    if command not in COMMANDS:
        hint = _suggestion(command, list(COMMANDS)) or "See arr --help."
        raise UserError(f"there is no command {command}. {hint}")

    parser = parsers[command]
    keys = {arg[9:].partition("=")[0] for arg in rest if arg.startswith("--config.")}
    for key in keys:
        parser.add_argument(f"--config.{key}", dest=f".{key}", help=argparse.SUPPRESS)
    flags, strays = parser.parse_known_intermixed_args(rest)
    if strays:
        stray = next((x for x in strays if x.startswith("-")), strays[0]).partition("=")[0]
        raise UserError(f"{command} takes no {stray}. {_remedy(stray, parser)}")
    changes = {key: getattr(flags, f".{key}") for key in sorted(keys)}
    absent = {"command": command, "paths": (), "output": None, "all_folds": False, "shard": None}
    return argparse.Namespace(**absent | vars(flags)), changes


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    as_written = argparse.RawDescriptionHelpFormatter
    layout: dict[str, Any] = {"formatter_class": as_written, "allow_abbrev": False}
    top = _Parser(
        prog="arr",
        description="Trains and runs ARR, a model that anticipates actions in video.",
        epilog="example:\n  arr train --config=demo\n\narr COMMAND --help explains one command.",
        **layout,
    )
    version = f"arr_jax {importlib.metadata.version('arr_jax')}"
    top.add_argument("--version", action="version", version=version)
    commands = top.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in COMMANDS.items():
        parser = commands.add_parser(name, help=command.summary, **layout)
        parser.description = f"{command.summary[0].upper()}{command.summary[1:]}."
        parser.epilog = f"example:\n  arr {name} {command.example}"
        if command.paths:
            parser.add_argument("paths", nargs="*", metavar="PATH", help=command.paths)
        parser.add_argument("--config", help=_CONFIG_HELP[name in (*AS_STORED, "evaluate")])
        parser.add_argument("--workdir", help="the run's folder (default: runs/<config name>)")
        if command.output:
            parser.add_argument("--output", help=command.output)
    parsers = commands.choices
    parsers["train"].add_argument("--all-folds", action="store_true", help="train every fold")
    parsers["prepare"].add_argument("--shard", metavar="I/N", help="only the I-th of N shares")
    return top, parsers


def _split_command(argv: Sequence[str]) -> tuple[str, list[str]]:
    """The first word that is neither a flag nor a flag's value, and all the other words."""
    is_value = False
    for i, word in enumerate(argv):
        if not (is_value or word.startswith("-")):
            return word, [*argv[:i], *argv[i + 1 :]]
        is_value = word.startswith("-") and "=" not in word and word not in _SWITCHES
    return "", list(argv)


def _remedy(stray: str, parser: _Parser) -> str:
    if not stray.startswith("-"):
        return "Give a run's folder as --workdir."
    own = re.findall(r"--[\w-]+", parser.format_usage())
    key = closest_key(stray.lstrip("-").replace("-", "_"), least=0.75)
    as_key = f"Did you mean --config.{key}?" if key else f"See {parser.prog} --help."
    return _suggestion(stray, own) or as_key


def _suggestion(typed: str, known: list[str]) -> str:
    return "".join(f"Did you mean {x}?" for x in difflib.get_close_matches(typed, known, 1, 0.7))
