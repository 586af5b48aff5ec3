"""A folder that one host writes and all read. A bucket is mirrored in a local folder."""

import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from etils import epath

from arr_jax.errors import UserError
from arr_jax.parallel import hosts

COMMIT_FILE = "_CHECKPOINT_METADATA"
"""A file that Orbax puts in each checkpoint. It is copied last, so it marks a whole one."""

_WRITER = ".writer"


class Folder:
    def __init__(self, location: str) -> None:
        self._bucket: epath.Path | None = None
        self._copied: dict[str, Any] = {}  # Each file's state when it was last copied.
        self._token = uuid.uuid4().hex
        if "://" not in location:
            self.path = Path(location).expanduser().absolute()
            self.name = str(self.path)
            return
        if not location.startswith(("gs://", "s3://", "az://")):
            raise UserError(f"{location} is neither a local folder nor a gs, s3 or az URL.")
        self.name, self._bucket = location, epath.Path(location)
        self.path = Path(tempfile.mkdtemp(prefix="arr_jax-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        self._with_bucket(self._download)

    def claim(self) -> None:
        """Marks a bucket as this run's. With no locks, an earlier run stops at its next write."""
        self._with_bucket(lambda bucket: (bucket / _WRITER).write_text(self._token))

    def write(self, action: Callable[[], object]) -> None:
        """Runs `action` on the main host, and lets all see what it wrote. All must call it."""
        hosts.barrier()
        if hosts.is_main():
            action()
            self._with_bucket(self._upload)
        hosts.barrier()
        if not hosts.is_main():
            self._with_bucket(self._download)

    def _with_bucket(self, action: Callable[[epath.Path], object]) -> None:
        try:
            if self._bucket:
                action(self._bucket)
        except UserError:
            raise
        except Exception as error:  # The clients' errors share no base class.
            raise UserError(f"cannot use {self.name}: {str(error).rstrip('.')}.") from error

    def _upload(self, bucket: epath.Path) -> None:
        if (bucket / _WRITER).read_text() != self._token:
            raise UserError(f"another run has taken over {self.name}. Choose another --workdir.")
        self._copy(self.path, bucket, self._local_states())

    def _download(self, bucket: epath.Path) -> None:
        files = {name: path.stat() for name, path in _files(bucket)} if bucket.exists() else {}
        self._copy(bucket, self.path, {k: (v.length, v.mtime) for k, v in files.items()})
        if hosts.is_main():  # From here on it only uploads.
            self._copied = self._local_states()

    def _local_states(self) -> dict[str, Any]:
        return {k: (path.stat().st_size, path.stat().st_mtime_ns) for k, path in _files(self.path)}

    def _copy(self, source: Any, target: Any, states: dict[str, Any]) -> None:
        """Copies what has changed, and only then removes what is gone."""
        downloads = target is self.path
        for name in sorted(states, key=lambda name: name.endswith(COMMIT_FILE)):
            # A bucket's times are too coarse to show that a small file has changed.
            if self._copied.get(name) != states[name] or (downloads and name.endswith(".json")):
                if downloads:
                    (target / name).parent.mkdir(parents=True, exist_ok=True)
                with (source / name).open("rb") as old, (target / name).open("wb") as new:
                    shutil.copyfileobj(old, new)
        gone = self._copied.keys() - states.keys()
        for name in sorted(gone, key=lambda name: not name.endswith(COMMIT_FILE)):
            (target / name).unlink(missing_ok=True)
        self._copied = states


def _files(folder: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for path in folder.iterdir():
        if path.is_dir():
            yield from _files(path, f"{prefix}{path.name}/")
        elif not path.name.startswith("."):
            yield prefix + path.name, path
