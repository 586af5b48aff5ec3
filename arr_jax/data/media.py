"""Finds the video file that an annotation names."""

import collections
import os
from pathlib import Path, PurePosixPath

from arr_jax.data.text import clean_name
from arr_jax.errors import UserError

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"}
    | {".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"}
)


class MediaFolder:
    """The videos in a folder and below it."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise UserError(f"there is no folder {root}. Set data.media to the folder of videos.")
        self.root = root
        self._by_stem = collections.defaultdict(list)
        seen = set()
        for folder, subfolders, names in os.walk(root, followlinks=True):
            subfolders.sort()
            if (real := Path(folder).resolve()) in seen:
                subfolders.clear()
                continue
            seen.add(real)
            for path in (Path(folder, name) for name in sorted(names)):
                if path.suffix.lower() in VIDEO_SUFFIXES:
                    self._by_stem[clean_name(path.stem)].append(path)
        if not self._by_stem:
            raise UserError(f"there are no videos in {root}. Set data.media to their folder.")

    def find(self, name: str) -> Path:
        """The one video with exactly this name. It may have folders in front and an extension."""
        given = PurePosixPath(name.replace("\\", "/"))
        suffix = given.suffix.lower() if given.suffix.lower() in VIDEO_SUFFIXES else ""
        folders = given.parent.parts
        if (folders or suffix) and (self.root / given).is_file():
            return self.root / given
        matches = [
            path
            for path in self._by_stem.get(given.stem if suffix else given.name, [])
            if suffix in ("", path.suffix.lower())
            and (
                not folders or tuple(map(clean_name, path.parent.parts[-len(folders) :])) == folders
            )
        ]
        if not matches:
            raise UserError(f"there is no video named {name} in {self.root}. Check data.media.")
        if len({path.resolve() for path in matches}) > 1:
            raise UserError(
                f"the video {name} could be {' or '.join(map(str, matches))}. "
                "Give its folder and extension, or move the other away."
            )
        return matches[0]
