"""The features that a frozen encoder has computed, kept in `data.cache`."""

import contextlib
import dataclasses
import logging
from pathlib import Path

import numpy as np
from jaxtyping import Float

from arr_jax.data.sources.features import Array, Features, content_of
from arr_jax.data.sources.manifest import Manifest
from arr_jax.data.sources.picture import Picture
from arr_jax.errors import UserError
from arr_jax.files import replacing

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class FeatureCache:
    """One encoder's features: a `.npy` file for each video's fingerprint, and its checksum."""

    cache: Path
    manifest: Manifest

    def path(self, fingerprint: str) -> Path:
        return self.cache / f"features-v{FORMAT_VERSION}" / self.manifest.key / f"{fingerprint}.npy"

    def find(self, path: Path, start: float, source: str, video: Path | None) -> Features | None:
        """As `open`, but None if the features are missing, damaged or out of date.

        Release 0.1 wrote no checksum, and read the `video` file rightly only if it is plain.
        """
        if not path.exists():
            return None
        with contextlib.suppress(UserError):
            features, checksum = self.open(path, start, source), _checksum_file(path)
            if checksum.exists():
                is_sound = checksum.read_bytes() == f"{source} {features.content}".encode()
            else:
                is_sound = video is None or Picture.of(video).is_plain
            if is_sound:
                return features
        logger.warning("The features in %s are damaged or out of date.", path)
        return None

    def open(self, path: Path, start: float, source: str) -> Features:
        """The features of a video that has the content `source`, and its first frame at `start`."""
        return Array(path).as_clips(self.manifest, start, source)

    def write(self, path: Path, source: str, values: Float[np.ndarray, "clips d"]) -> None:
        with replacing(path, shared=True) as partial:
            with partial.open("wb") as file:
                np.save(file, values)
            with replacing(_checksum_file(path)) as checksum:
                checksum.write_text(f"{source} {content_of(values)}")


def _checksum_file(path: Path) -> Path:
    return path.with_suffix(".checksum")
