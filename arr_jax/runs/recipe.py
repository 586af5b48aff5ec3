"""What makes two runs the same experiment. Resuming and the report's rows both ask this."""

import dataclasses
import hashlib
from typing import Any

from arr_jax.config.defaults import Settings
from arr_jax.data.dataset import Dataset

INCIDENTAL = (
    *("data.annotations", "data.media", "data.cache", "data.threads", "data.instructions"),
    *("data.feature_axes", "pretrain.videos", "evaluation.", "submission.", "distributed."),
    *("train.micro_batch_size", "train.remat", "train.log_every", "train.checkpoint_every"),
)
"""Keys and sections for where data lies and how work is done. None changes what a run learns."""

EVALUATION = ("data.eval_", "model.dtype", "model.encoder.int8", "prepare.enabled")
"""The keys that may also change when a trained run is scored again."""


@dataclasses.dataclass(frozen=True)
class Recipe:
    settings: Settings
    data_digest: str  # A hash of the classes, the training targets and the input's fingerprint.
    kind: str  # "arr", or "nam" for a run of `subactions`.

    @classmethod
    def of(cls, settings: Settings, data: Dataset, kind: str = "arr") -> "Recipe":
        if kind == "arr" and data.input.encoder.kind == "features":  # Their files give the width.
            settings = {**settings, "model.encoder.width": data.input.encoder.width}
        targets = data.targets(data.training)
        rows = [f"{s.video} {s.start:.6f} {s.stop:.6f} {s.action}" for s in targets]
        text = "\n".join([*data.vocabulary.actions, *rows, *data.input.fingerprint])
        return cls(settings, hashlib.sha256(text.encode()).hexdigest(), kind)

    def differences(self, given: "Recipe", free: tuple[str, ...], has_trained: bool) -> list[str]:
        """How a `given` recipe departs from this stored one, in words, apart from `free` keys."""
        old, new = self.settings, given.settings
        # Of the last two sections, only the weight decay changes what pre-training learns.
        free += INCIDENTAL if has_trained else (*INCIDENTAL, "train.", "loss.")
        fixed = [key for key in old if not key.startswith(free) or key == "train.weight_decay"]
        changed = [key for key in fixed if old[key] != new[key]]
        if not changed and given.data_digest != self.data_digest:
            return ["the classes, the training annotations or the features' encoder have changed"]
        return [f"{key} is {old[key]!r} there and {new[key]!r} here" for key in changed]

    def row(self) -> frozenset[tuple[str, Any]]:
        """The settings that runs share if they differ only in their fold and their seed."""
        repeated = (*INCIDENTAL, "seed", "data.fold")
        kept = {key for key in self.settings if not key.startswith(repeated)}
        return frozenset(
            (key, self.settings[key]) for key in {*kept, "evaluation.prior_adjustment"}
        )
