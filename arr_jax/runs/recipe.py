"""What makes two runs the same experiment. Resuming and the report's rows both ask this."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from arr_jax.config.defaults import SCORING, Settings, footage_folders
from arr_jax.data import digests
from arr_jax.data.dataset import Dataset
from arr_jax.data.text import some_of

_FOOTAGE = "pretrain.videos"

# Of these sections, only the weight decay changes what pre-training learns.
_AFTER_PRETRAINING = ("train.", "loss.", "adapt.", "timeline.", "alerts.")

INCIDENTAL = (
    *("data.annotations", "data.media", "data.feature_axes", _FOOTAGE),
    *("data.cache", "data.threads", "data.instructions"),
    *("evaluation.", "submission.", "distributed."),
    *("train.micro_batch_size", "train.remat", "train.log_every", "train.checkpoint_every"),
)
"""Keys and sections for where data lies and how work is done. The data is compared by content."""

EVALUATION = (*SCORING, "data.eval_split", _FOOTAGE)
"""The keys that may also change when a trained run is scored again."""


@dataclasses.dataclass(frozen=True)
class Recipe:
    settings: Settings
    kind: str  # "arr", or "nam" for a run of `subactions`.
    data_digest: str  # A hash of the classes, and of the labels and the media that it learns from.
    media: Mapping[str, str]  # The content of each of those videos. Release 0.1 stored none.
    footage: str = ""  # A hash of `pretrain.videos`. It is empty if there are none to be found.

    @classmethod
    def of(cls, settings: Settings, data: Dataset, kind: str = "arr") -> "Recipe":
        """The recipe of a run on this data, so far without its `footage`."""
        if kind == "arr" and data.input.encoder.kind == "features":  # Their files give the width.
            settings = {**settings, "model.encoder.width": data.input.encoder.width}
        learned = data.training if kind == "arr" else data.labelled
        if data.is_version_1:
            labels = [f"{s.video} {digests.as_text(s)}" for s in data.targets(data.training)]
        else:
            labels = digests.of_media(data, learned)
        digest = digests.of_lines([*data.vocabulary.actions, *labels, *data.input.fingerprint])
        return cls(settings, kind, digest, {s.video: data.input.content(s.video) for s in learned})

    def with_footage(self) -> "Recipe":
        return dataclasses.replace(self, footage=digests.of_footage(footage_folders(self.settings)))

    def differences(self, given: "Recipe", free: tuple[str, ...], has_trained: bool) -> list[str]:
        """How a `given` recipe departs from this stored one, in words, apart from `free` keys."""
        old, new = self.settings, given.settings
        ignored = (*free, *INCIDENTAL, *(() if has_trained else _AFTER_PRETRAINING))
        fixed = [key for key in old if not key.startswith(ignored) or key == "train.weight_decay"]
        if changed := [key for key in fixed if old[key] != new[key]]:
            return [f"{key} is {old[key]!r} there and {new[key]!r} here" for key in changed]
        if len(self.media) == len(given.media) and (swapped := self.other_media(given)):
            return swapped
        if given.data_digest != self.data_digest:
            return ["the classes, the training annotations or the features' encoder have changed"]
        if _FOOTAGE not in free and not self._has_footage_of(given):
            return [f"it began on other videos than those in {_FOOTAGE}"]
        return []

    def other_media(self, given: "Recipe") -> list[str]:
        """Names the videos of a `given` recipe whose media this one did not learn from."""
        known = set(self.media.values())
        changed = sorted(video for video, content in given.media.items() if content not in known)
        return [f"it learned from other media for {some_of(changed)}"] if changed else []

    def row(self, scored_with: Mapping[str, Any]) -> frozenset[tuple[str, Any]]:
        """What the results of runs share if they differ only in their fold and their seed."""
        repeated = (*INCIDENTAL, "seed", "data.fold", "data.eval_crops")
        row = {key: x for key, x in self.settings.items() if not key.startswith(repeated)}
        for key in ("data.media", _FOOTAGE, *SCORING, "unfinished_at"):
            if key not in row:
                row[key] = scored_with[key]
            elif row[key] != scored_with[key]:
                row[f"scored with {key}"] = scored_with[key]
        return frozenset(row.items())

    def _has_footage_of(self, given: "Recipe") -> bool:
        """Compares content where both are known. Folders may be deleted once they have served."""
        if self.footage and given.footage:
            return self.footage == given.footage
        old, new = footage_folders(self.settings), footage_folders(given.settings)
        return old == new or bool(old and given.footage)
