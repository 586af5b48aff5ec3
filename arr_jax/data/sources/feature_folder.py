"""The folder that `extract` writes: a `.npy` file for each video, and a manifest of them."""

import contextlib
import dataclasses
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from arr_jax.data.sources.features import Array, Features
from arr_jax.data.sources.manifest import Entry, Manifest
from arr_jax.data.sources.media import files
from arr_jax.errors import UserError
from arr_jax.files import replacing


def claim(folder: Path, encoder: Manifest, width: int, places: Collection[str]) -> Manifest:
    """The folder's manifest so far. Refuses one in which writing `places` would lose anything."""
    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    theirs = Manifest.of(folder)
    if theirs and theirs.key == encoder.key:
        listed = _unlisted_entries(theirs, width) if theirs.files is None else theirs.files
    elif any(files(folder, [".npy"])):
        raise UserError(f"{folder} already holds other features. Choose another --output.")
    else:
        listed = {}
    contents = {entry.content for entry in listed.values()}
    for path in (folder / place for place in places):
        if path.exists() and not ((entry := _entry(path)) and entry.content in contents):
            raise UserError(
                f"{path} is not as extract wrote it. Choose another --output, or delete it."
            )
    return dataclasses.replace(encoder, folder=folder, files=listed)


def write(
    manifest: Manifest, features: Mapping[str, Features], delays: Mapping[str, float]
) -> None:
    """Copies features to their places in the manifest's folder, and adds them to it."""
    added = {
        place: Entry(x.content, (len(x.times), x.width), x.source, delays[place])
        for place, x in features.items()
    }
    dataclasses.replace(manifest, files={**(manifest.files or {}), **added}).write()
    for place, stored in features.items():
        with replacing(manifest.folder / place) as partial:
            shutil.copyfile(stored.path, partial)


def _unlisted_entries(manifest: Manifest, width: int) -> dict[str, Entry]:
    """The files of a manifest of version 1, which lists none: all that have the encoder's width."""
    found = {manifest.place(path): _entry(path) for path in files(manifest.folder, [".npy"])}
    return {place: entry for place, entry in found.items() if entry and entry.shape[1] == width}


def _entry(path: Path) -> Entry | None:
    with contextlib.suppress(UserError):
        array = Array(path)
        return Entry(array.content, array.shape)
    return None
