"""The `check` command."""

from typing import Any

from ml_collections import ConfigDict

from arr_jax.commands.setup import PathLike, begin, open_data
from arr_jax.data.notes import notes, require_learnable
from arr_jax.runs import Workdir


def check(config: ConfigDict, workdir: PathLike | None = None) -> dict[str, Any]:
    """Reads the annotations and verifies the media. Returns their counts, and `notes` on them.

    Given a run's `workdir`, videos keep the sides that they have there.
    """
    data = open_data(begin(config), Workdir(workdir) if workdir else None)
    require_learnable(data)
    splits = {
        split: {"videos": len({s.video for s in segments}), "targets": len(data.targets(segments))}
        for split, segments in data.splits.items()
    }
    return {"classes": len(data.vocabulary.actions), "splits": splits, "notes": notes(data)}
