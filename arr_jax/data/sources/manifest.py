"""The record that `extract` leaves beside its files: what made them, and which files they are."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from arr_jax.data.recordings import Recording, as_documents, from_documents
from arr_jax.errors import UserError
from arr_jax.files import write_json

MANIFEST = "arr_features.json"
FORMAT_VERSION = 2


class Entry(NamedTuple):
    """One file that `extract` wrote."""

    content: str
    shape: tuple[int, ...]
    source: str = ""  # The content of its video.
    delay: float = 0.0  # The time of that video's first frame on a player's clock.


@dataclasses.dataclass(frozen=True, eq=False)
class Manifest:
    """Marks files as [clips, width], where clip i ends i · `interval` after the first frame."""

    interval: float
    encoder: str  # Where its weights came from, in words.
    trained_on: tuple[Recording, ...]  # The videos that the encoder has learned from.
    key: str  # A hash of the encoder's weights and settings.
    folder: Path = Path()
    files: Mapping[str, Entry] | None = None  # By path within `folder`. Version 1 lists none.

    @classmethod
    def of(cls, folder: Path) -> "Manifest | None":
        """The manifest in this very folder, if it has one."""
        if not (path := folder / MANIFEST).exists():
            return None
        try:
            fields = json.loads(path.read_bytes())
            if (version := fields["format_version"]) > FORMAT_VERSION:
                raise UserError(f"{path} is of a newer format. Upgrade arr_jax.")
            listed = None if version == 1 else {k: Entry(**x) for k, x in fields["files"].items()}
            seen = tuple(from_documents(fields["trained_on"]))
            return cls(fields["interval"], fields["encoder"], seen, fields["key"], folder, listed)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise UserError(f"cannot read {path} ({error}). Extract the features again.") from None

    def write(self) -> None:
        fields = {"format_version": FORMAT_VERSION, "interval": self.interval, "key": self.key}
        fields |= {"encoder": self.encoder, "trained_on": as_documents(self.trained_on)}
        listed = {name: entry._asdict() for name, entry in (self.files or {}).items()}
        write_json(self.folder / MANIFEST, fields | {"files": listed})

    def place(self, path: Path) -> str:
        """A file's key in `files`."""
        return path.absolute().relative_to(self.folder).as_posix()

    def entry(self, path: Path, given: Entry, searched: Path) -> Entry | None:
        """The entry of a file that was found in the `searched` folder, or None for a stranger.

        A file is still known once it is renamed, or once its values are rescaled in place.
        """
        if self.files is None:
            is_apart = self.folder in searched.absolute().parents and self._has_files_beside_it
            return None if is_apart else given
        named = self.files.get(self.place(path))
        if named and named.content == given.content:
            return named
        is_rescaled = named and tuple(named.shape) == given.shape
        return self._by_content.get(given.content, named if is_rescaled else None)

    @functools.cached_property
    def _by_content(self) -> dict[str, Entry]:
        return {entry.content: entry for entry in (self.files or {}).values()}

    @functools.cached_property
    def _has_files_beside_it(self) -> bool:
        return any(self.folder.glob("*.npy"))
