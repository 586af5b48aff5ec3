"""What `run.json` holds: what a run started from, and what it learned from."""

import dataclasses
from pathlib import Path
from typing import Any

from arr_jax.data.recordings import Recording, as_documents, from_documents
from arr_jax.errors import UserError
from arr_jax.files import read_json

FORMAT_VERSION = 2


@dataclasses.dataclass(frozen=True)
class Provenance:
    format_version: int
    kind: str
    started_from: dict[str, str]  # The origin of the "encoder" and of the "decoder".
    videos: list[str]  # The names of the videos that it trains on.
    recordings: list[Recording]  # All of its videos. Release 0.1 stored only the names above.
    inherited_videos: list[Recording]  # The videos behind its starting weights or its features.
    # The rest are as in `Recipe`.
    data_digest: str
    media: dict[str, str] = dataclasses.field(default_factory=dict)
    footage: str = ""

    @classmethod
    def read(cls, path: Path) -> "Provenance":
        fields = read_json(path)
        if (version := fields.get("format_version")) is None:
            raise UserError(f"{path} is not arr_jax's. Choose another --workdir.")
        if version > FORMAT_VERSION:
            raise UserError(
                f"{path} has format version {version}, and this arr_jax reads up to "
                f"{FORMAT_VERSION}. Upgrade arr_jax."
            )
        fields["recordings"] = from_documents(fields.get("recordings", fields["videos"]))
        fields["inherited_videos"] = from_documents(fields["inherited_videos"])
        return cls(**fields)

    def to_dict(self) -> dict[str, Any]:
        recordings, inherited = as_documents(self.recordings), as_documents(self.inherited_videos)
        return vars(self) | {"recordings": recordings, "inherited_videos": inherited}

    @property
    def seen(self) -> frozenset[Recording]:
        """The videos that the run's weights have learned from, here or before."""
        names = set(self.videos)
        own = (video for video in self.recordings if video.name in names)
        return frozenset([*own, *self.inherited_videos])
