import json
import os
import subprocess
import sys

import av
import jax
import numpy as np
import pytest
from flax import nnx
from PIL import Image

import arr_jax
from arr_jax.config.parsing import with_values
from arr_jax.config.resolve import resolve
from arr_jax.data import loading
from arr_jax.data.dataset import Dataset
from arr_jax.data.windows import Windows
from arr_jax.example import Example
from arr_jax.models import build_model
from arr_jax.models.params import abstract, get_params, with_params
from arr_jax.runs.starting import starting_weights
from arr_jax.stages.prepare import prepare
from arr_jax.vocabulary import Vocabulary

QUICK_COMPILING = "jax_disable_most_optimizations"
TINY = {
    "data.demo_videos": 3,  # 40 training targets and 20 held out.
    "data.num_clips": 4,
    "data.frames_per_clip": 2,
    "data.eval_crops": 3,
    "model.encoder.trains": "adapters",
    "model.encoder.width": 16,
    "model.encoder.drop_path": 0.2,
    "model.decoder.width": 16,
    "model.decoder.depth": 1,
    "model.decoder.dropout": 0.1,
    "pretrain.steps": 0,
    "train.steps": 9,
    "train.batch_size": 6,  # It divides neither the targets nor four devices.
    "train.log_every": 1,
    "train.checkpoint_every": 4,
}


def tiny_config(cache="", changes=()):
    return with_values(
        arr_jax.load_config("demo_paper"), TINY | {"data.cache": cache} | dict(changes)
    )


def tiny_flags(cache):
    return [
        "--config=demo_paper",
        *(f"--config.{k}={v}" for k, v in (TINY | {"data.cache": cache}).items()),
    ]


def abstract_model(config, actions=5):
    """`actions` is a vocabulary, or a number of classes."""
    if isinstance(actions, int):
        actions = Vocabulary(tuple(map(str, range(actions))))
    experiment = resolve(config)
    return abstract(build_model, experiment.model, experiment.input.encoder, actions)


def dataset(config):
    experiment = resolve(config)
    return loading.dataset(experiment.data, experiment.input)


def windows_of(config, training):
    data = dataset(config)
    return Windows(data, resolve(config).labelling, training=training).reading(prepare(data.input))


def starting(config, vocabulary=None):
    """The weights of the first step, on the config's data or else for these classes."""
    experiment = resolve(config)
    data = Dataset(vocabulary, {}, experiment.input) if vocabulary else dataset(config)
    return starting_weights(experiment.start, experiment.model, data)


def randomised(module, std=0.2):
    """The module with every weight random, so that no branch is switched off by its zeros."""
    rng = np.random.default_rng(0)
    params = {
        name: jax.numpy.asarray(name.endswith("scale") + rng.normal(0, std, x.shape), "float32")
        for name, x in get_params(module).items()
    }
    return with_params(module, params)


def randomised_torch(model, std=0.2):
    """The same for a PyTorch model, in evaluation mode."""
    rng = np.random.default_rng(0)
    for name, x in model.named_parameters():
        is_scale = x.ndim == 1 and name.endswith("weight")
        x.data = x.data.new_tensor(is_scale + rng.normal(0, std, x.shape))
    return model.eval()


def random_example(config, rng, actions=5):
    t, n, size = config.data.num_clips, config.data.frames_per_clip, config.data.crop_size
    return Example(
        clips=rng.integers(256, size=(t, n, size, size, 3), dtype=np.uint8),
        windows=np.arange(t)[None],
        observed=np.ones((1, t), bool),
        labels={name: rng.integers(actions, size=(1, t)) for name in ("current", "next")},
        real=np.ones(1, bool),
    )


@nnx.jit
def call(module, *args):
    return module(*args)


def relative_error(ours, theirs):
    return np.linalg.norm(np.asarray(ours) - theirs) / np.linalg.norm(theirs)


def logged(workdir):
    """The lines of metrics.jsonl."""
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def write_video(path, frames, fps=10, codec="ffv1", pixel_format="bgr0", options=(), **muxer):
    """Lossless by default."""
    with av.open(path, "w", options=muxer) as container:
        height, width = frames[0].shape[:2]
        stream = container.add_stream(codec, fps, dict(options), width=width, height=height)
        stream.codec_context.pix_fmt = pixel_format
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def write_frames(folder, frames, name="frame_{:010}.jpg", first=1):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, start=first):
        Image.fromarray(frame).save(folder / name.format(number), quality=100, subsampling=0)


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def numbered_frames(count, height=32, width=48):
    """Frames whose red channel is their index."""
    frames = np.zeros((count, height, width, 3), np.uint8)
    frames[..., 0] = np.arange(count)[:, None, None]
    return frames


def remux(source, target, edit=lambda index, packet: packet, prepare=lambda stream: None):
    with av.open(source) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        prepare(stream)
        for index, packet in enumerate(p for p in old.demux() if p.size):
            if packet := edit(index, packet):
                packet.stream = stream
                new.mux(packet)
    return target


def damaged(tmp_path, lost):
    def blank(index, packet):
        if index in lost:
            packet.update(bytes(packet.size))
        return packet

    whole = write_video(tmp_path / "a.mov", numbered_frames(60), 10, "png", "rgb24")
    return remux(whole, tmp_path / "damaged.mov", blank)


def launch(*arguments, prelude="", **environment):
    """Starts `arr` in a process of its own, after the Python statements in `prelude`."""
    program = f"{prelude}\nimport sys, arr_jax.main\nsys.exit(arr_jax.main.main())"
    environment.setdefault("JAX_COMPILATION_CACHE_DIR", jax.config.jax_compilation_cache_dir)
    environment.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    environment.setdefault(QUICK_COMPILING.upper(), str(jax.config.read(QUICK_COMPILING)))
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, arguments)],
        env=os.environ | {"JAX_PLATFORMS": "cpu"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, seconds=300):
    """Its exit status and its output. The test fails if it runs for more `seconds`."""
    try:
        output = process.communicate(timeout=seconds)[0]
    finally:
        process.kill()
    return process.returncode, output


def at_step(step, statement):
    """A prelude that runs `statement` in a hook, once this step is logged."""
    return f"""
import functools, os, signal, arr_jax
def hook(progress):
    if progress.step == {step}:
        {statement}
arr_jax.train = functools.partial(arr_jax.train, hooks=[hook])
"""


def killed_after_saving(step):
    """A prelude that kills the process at this step, once any save in the background is whole."""
    waits = "[x.join() for x in threading.enumerate() if x.name.startswith('checkpoint')]"
    return at_step(step, f"import threading; {waits}; os.kill(os.getpid(), 9)")


def results(workdir):
    return json.loads((workdir / "results.json").read_text())


def assert_same_log(workdir, other, tolerance=0):
    untimed = {"seconds": 0, "waiting_seconds": 0}
    for ours, theirs in zip(logged(workdir), logged(other), strict=True):
        assert ours | untimed == pytest.approx(theirs | untimed, rel=tolerance, abs=0)


def train_until_interrupted(config, workdir, last):
    """Stops without saving, once the step `last` is logged."""

    def stop(progress):
        if progress.step == last:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        arr_jax.train(config, workdir, hooks=[stop])
