"""Every format of annotations. A new format is one reader and one row here."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from arr_jax.data.readers.egtea import read_egtea
from arr_jax.data.readers.epic import read_epic
from arr_jax.data.readers.framewise import read_framewise
from arr_jax.data.readers.rulstm import read_rulstm
from arr_jax.data.readers.table import read_table
from arr_jax.data.segments import Annotations
from arr_jax.errors import UserError


@dataclasses.dataclass(frozen=True)
class Options:
    """The settings that a reader may need besides its path."""

    fold: int = 1
    fps: float | None = None
    background: str = "background"  # The name of the class that means "no action".


class Format(NamedTuple):
    read: Callable[[Path, Options], Annotations]
    marker: str = ""  # A file that this format's folder always holds.
    per_frame: bool = False  # Whether it labels every frame, as action segmentation datasets do.
    counts_frames: bool = False  # Whether its times are frame numbers, and not a player's.


FORMATS = {
    "table": Format(lambda path, x: read_table(path, x.background)),
    "framewise": Format(
        lambda path, x: read_framewise(path, x.fold, x.fps, x.background),
        "groundTruth",
        per_frame=True,
        counts_frames=True,
    ),
    "epic": Format(lambda path, x: read_epic(path), "EPIC_100_verb_classes.csv"),
    "egtea": Format(lambda path, x: read_egtea(path, x.fold), "action_idx.txt"),
    "rulstm": Format(lambda path, x: read_rulstm(path, x.fold), "actions.csv", counts_frames=True),
}


def read_annotations(path: Path, name: str, options: Options) -> Annotations:
    """Reads the format of this `name`. A folder that lacks its marker is refused, with a remedy."""
    marker = FORMATS[name].marker
    if (path / marker).exists():
        return FORMATS[name].read(path, options)
    if fits := [
        k for k, other in FORMATS.items() if other.marker and (path / other.marker).exists()
    ]:
        remedy = f"It looks like another format: set data.format={fits[0]}."
    elif below := sorted(path.glob(f"*/{marker}")):
        remedy = f"Set data.annotations={below[0].parent}."
    else:
        remedy = "Set data.annotations to the folder that holds it, or change data.format."
    raise UserError(f"{path} has no {marker}, which the {name} format needs. {remedy}")
