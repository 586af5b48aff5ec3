"""Times `arr` beside a plain PyTorch ARR at the paper's size, in turns, on the device at hand.

python -m benchmarks.speed --format=rulstm --annotations=RULSTM_EK100

Each contender is a process of its own. Ours are the real commands, on generated videos and with
random weights. EK100's annotations give only the fast recipe's targets an example.
"""

import argparse
import collections
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np

import arr_jax
from arr_jax.commands.setup import open_data
from arr_jax.config.parsing import with_values
from arr_jax.config.resolve import resolve
from arr_jax.data.windows import Windows
from arr_jax.stages import fit
from benchmarks.memory import EK100_ACTIONS

type Figures = dict[str, list[float]]


def write_dataset(folder: Path, targets: int) -> None:
    """Two videos of noise, with an action a second after 9 s, and EK100's number of classes."""
    files = {"mapping.txt": [f"{i} a{i}" for i in range(EK100_ACTIONS)] + ["9999 background"]}
    for name, side, actions in [("train", "train", 100), ("val", "test", targets)]:
        labels = ["background"] * 9 + [f"a{i}" for i in range(actions)]
        files |= {f"groundTruth/{name}.txt": labels, f"splits/{side}.split1.bundle": [name]}
        with av.open(folder / f"{name}.mp4", "w") as container:
            stream = container.add_stream("mpeg4", 4, width=456, height=256)
            for i in range(4 * len(labels)):
                noise = np.random.default_rng(i).integers(256, size=(32, 57, 3), dtype=np.uint8)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(noise, "rgb24")))
            container.mux(stream.encode())
    for name, lines in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("\n".join(lines))


def targets_an_example(flags: argparse.Namespace) -> float:
    """Over a whole epoch of EK100, padding included."""
    data = {"data.format": flags.format, "data.annotations": flags.annotations}
    config = with_values(arr_jax.load_config("ek100_fast"), data | {"data.input": "labels"})
    experiment = resolve(config)
    windows = Windows(open_data(experiment), experiment.labelling, training=True)
    return len(windows) / fit.examples(experiment.fit, windows).count(epoch=0)


def python(*arguments: str) -> tuple[str, float]:
    """What a process printed, and its peak memory on the host in GB."""
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(output)
    return output, usage.ru_maxrss * 1024 / 1e9


def ours(config: str, data: Path, flags: argparse.Namespace) -> tuple[list[float], float, float]:
    """Examples a second in each step after the first, targets scored a second, and peak memory."""
    changes = {"data.format": "framewise", "data.fps": 1, "data.cache": data / "cache"}
    changes |= {"data.annotations": data, "data.media": data, "model.encoder.weights": ""}
    changes |= {"pretrain.steps": 0, "train.steps": 1 + flags.steps, "train.log_every": 1}
    changes |= {"train.batch_size": flags.batch, "model.dtype": "bfloat16"}
    changes |= {"train.micro_batch_size": flags.at_once} if flags.at_once else {}
    with tempfile.TemporaryDirectory() as workdir:
        options = [f"--config.{key}={value}" for key, value in changes.items()]
        output, memory = python(
            "-m", "arr_jax.main", f"--config={config}", f"--workdir={workdir}", *options
        )
        lines = Path(workdir, "metrics.jsonl").read_text().splitlines()
    seconds = np.diff([json.loads(line)["seconds"] for line in lines])
    return list(flags.batch / seconds), float(re.search(r"Scored (\S+)", output)[1]), memory


def baseline(call: str) -> tuple[list[float], float]:
    output, memory = python("-c", f"from benchmarks.torch_arr import *; print({call})")
    return json.loads(output.splitlines()[-1]), memory


def take_turns(data: Path, flags: argparse.Namespace) -> tuple[Figures, Figures]:
    """Each contender's targets a second, and its peak memory."""
    rates, memory = collections.defaultdict(list), collections.defaultdict(list)
    packed = targets_an_example(flags)
    print(f"The fast recipe has {packed:.2f} targets an example.", flush=True)
    for _ in range(flags.rounds):
        for config, targets, mode in [("ek100", 1, "eager"), ("ek100_fast", packed, "compiled")]:
            examples, scored, peak = ours(config, data, flags)
            rates[f"train {config}"] += [rate * targets for rate in examples]
            rates[f"score {config}"].append(scored)
            memory[f"train {config}"].append(peak)
            for task, size in [("train", flags.batch), ("score", flags.at_once)]:
                sizes = flags.batch, flags.at_once, flags.steps, EK100_ACTIONS
                seconds, peak = baseline(
                    f"seconds_a_step{(task == 'train', mode == 'compiled', *sizes)}"
                )
                rates[f"{task} PyTorch {mode}"] += [size / each for each in seconds]
                memory[f"{task} PyTorch {mode}"].append(peak)
            print({name: np.round(x, 4).tolist() for name, x in rates.items()}, file=sys.stderr)
    return rates, memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--annotations", default="data/ek100/annotations")
    parser.add_argument("--format", default="epic")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--steps", type=int, default=2, help="timed in each round")
    parser.add_argument("--batch", type=int, default=1, help="raise it on a GPU")
    parser.add_argument("--at-once", type=int, default=1, help="the micro-batch")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as data:
        write_dataset(Path(data), targets=(1 + flags.steps) * flags.at_once)
        rates, memory = take_turns(Path(data), flags)

    medians = {name: statistics.median(values) for name, values in sorted(rates.items())}
    (most, flop), _ = baseline("[matrix_rate(), flop()]")
    print(f"The device multiplies bfloat16 matrices at {most / 1e9:.0f} GFLOP/s.")
    print(f"{'':24}{'targets/s':>10}{'ratio':>7}{'peak GB':>9}{'of that rate':>14}")
    for name, rate in medians.items():
        task = name.partition(" ")[0]
        best = max(medians[f"{task} PyTorch {mode}"] for mode in ("eager", "compiled"))
        peak = f"{max(memory[name]):.1f}" if memory[name] else ""
        share = f"{rate * flop / most:.0%}" if task == "train" and "fast" not in name else ""
        print(f"{name:24}{rate:10.3f}{rate / best:7.2f}{peak:>9}{share:>14}")


if __name__ == "__main__":
    main()
