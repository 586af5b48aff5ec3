"""The default config, which is the paper's recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

type Settings = Mapping[str, Any]
"""A config's values as a flat record, under keys like `train.epochs`."""

SCORING = (
    *("data.eval_crops", "evaluation.prior_adjustment"),
    *("model.dtype", "model.encoder.int8", "prepare.enabled"),
)
"""The keys that change a score, and that may be set anew to score a trained run again."""


def default_config() -> ConfigDict:
    """Sections 3 and 4.2 of the paper. docs/configs.md explains each key."""
    data = {
        "format": "table",
        "annotations": "",
        "input": "video",
        "media": "",
        "cache": "~/.cache/arr_jax",
        "instructions": "",
        "demo_videos": 0,
        "fold": 1,
        "folds": placeholder(int),
        "fps": placeholder(float),
        "background": "background",
        "group_pattern": "",
        "train_splits": ("train",),
        "eval_split": "val",
        "num_clips": 8,
        "frames_per_clip": 4,
        "anticipation_time": 1.0,
        "clip_seconds": placeholder(float),
        "history_seconds": placeholder(float),
        "horizons": (),
        "unlabeled": "unknown",
        "label_noise": 0.0,
        "feature_axes": "auto",
        "feature_lookahead": placeholder(int),
        "feature_interval": placeholder(float),
        "short_side": 256,
        "crop_size": 224,
        "eval_crops": 3,
        "threads": placeholder(int),
    }
    encoder = {
        "kind": "aim",
        "weights": "usual",
        "trains": "adapters",
        "width": 768,
        "depth": 12,
        "heads": 12,
        "patch_size": 16,
        "adapter_ratio": 0.25,
        "adapter_scale": 0.5,
        "drop_path": 0.2,
        "int8": False,
    }
    decoder = {
        "kind": "transformer",
        "weights": "",
        "width": 768,
        "depth": 12,
        "heads": 12,
        "max_positions": 1024,
        "dropout": 0.1,
    }
    pretrain = {
        "videos": (),
        "clips": False,
        "epochs": 3,
        "steps": placeholder(int),
        "batch_size": 32,
        "learning_rate": 1e-4,
        "warmup": 0.1,
    }
    train = {
        "moments": "targets",
        "epochs": 50,
        "steps": placeholder(int),
        "batch_size": 8,
        "shared_clips": placeholder(int),
        "micro_batch_size": placeholder(int),
        "remat": False,
        "learning_rate": 1e-4,
        "weight_decay": 4e-5,
        "warmup": 0.4,
        "log_every": 10,
        "checkpoint_every": 1000,
    }
    adapt = {
        "epochs": 10,
        "steps": placeholder(int),
        "batch_size": 8,
        "learning_rate": 1e-4,
        "warmup": 0.1,
    }
    timeline = {
        "memory_seconds": 256.0,
        "feature_noise": 0.125,
        "validation": 0.15,
        "patience": 0.5,
    }
    alerts = {
        "horizon": placeholder(float),
        "precision": 0.5,
        "false_alarms_per_hour": placeholder(float),
    }
    subactions = {
        "nodes": placeholder(int),
        "instances": "auto",
        "labels": "",
        "steps": 300,
        "learning_rate": 3e-3,
        "noise": 1.1,
        "exploration": "pairs",
        "across": 0.5,
        "weights": {
            "exploration": 1.0,
            "diversity": 2.0,
            "length": 1.0,
            "background": 0.1,
            "entropy": 0.1,
        },
    }
    fields = {
        "seed": 0,
        "init_from": "",
        "data": data,
        "prepare": {"enabled": True, "fps": 12.0, "quality": 85},
        "model": {"dtype": "auto", "tied_actions": False, "encoder": encoder, "decoder": decoder},
        "pretrain": pretrain,
        "loss": {"recognition": True, "positions": "all"},
        "train": train,
        "adapt": adapt,
        "timeline": timeline,
        "alerts": alerts,
        "subactions": subactions,
        "distributed": {
            "coordinator": "",
            "num_processes": placeholder(int),
            "process_id": placeholder(int),
            "auto": False,
            "shard_weights": False,
        },
        "evaluation": {"headline": "top1", "prior_adjustment": 0.0},
        "submission": {"sls_pt": 5, "sls_tl": 3, "sls_td": placeholder(int)},
    }
    return ConfigDict(fields).lock()


def reads_pixels(settings: Settings) -> bool:
    return settings["data.input"] in ("video", "frames")


def is_timeline(settings: Settings) -> bool:
    return settings["train.moments"] == "all"


def footage_folders(settings: Settings) -> tuple[Path, ...]:
    return tuple(Path(name).expanduser().absolute() for name in settings["pretrain.videos"])


def pretrains(settings: Settings) -> bool:
    """Whether a run begins by pre-training, which is for a decoder that would start at random."""
    has_weights = settings["init_from"] or settings["model.decoder.weights"]
    is_skipped = settings["pretrain.steps"] == 0 or settings["data.input"] == "labels"
    return not (is_skipped or has_weights or is_timeline(settings))
