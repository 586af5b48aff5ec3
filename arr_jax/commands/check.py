"""The `check` command."""

from typing import Any

from ml_collections import ConfigDict

from arr_jax.commands.setup import begin, open_data


def check(config: ConfigDict) -> dict[str, Any]:
    """Reads the annotations and verifies the media. Returns their counts."""
    data = open_data(begin(config))
    splits = {
        split: {"videos": len({s.video for s in segments}), "targets": len(data.targets(segments))}
        for split, segments in data.splits.items()
    }
    return {"classes": len(data.vocabulary.actions), "splits": splits}
