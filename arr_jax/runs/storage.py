"""A folder that one host writes and all read. A bucket is mirrored in a local folder."""

import contextlib
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import fsspec

from arr_jax.errors import UserError
from arr_jax.parallel import hosts

COMMIT_FILE = "_CHECKPOINT_METADATA"
"""A file that Orbax puts in each checkpoint. It is copied last, so it marks a whole one."""

_WRITER = ".writer"

type Versions = Mapping[str, Any]  # For each file's name, something that changes when it does.


class Folder:
    def __init__(self, location: str) -> None:
        self._mirror: _Mirror | None = None
        if "://" not in location:
            self.path = Path(location).expanduser().absolute()
            self.name = str(self.path)
            return
        if not location.startswith(("gs://", "s3://", "az://")):
            raise UserError(f"{location} is neither a local folder nor a gs, s3 or az URL.")
        self.name, self.path = location, Path(tempfile.mkdtemp(prefix="arr_jax-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        self._mirror = _Mirror(location, self.path)
        self._mirror.download()

    def claim(self) -> None:
        """Marks a bucket as this run's. With no locks, an earlier run stops at its next write."""
        if self._mirror:
            self._mirror.claim()

    def write(self, action: Callable[[], object]) -> None:
        """Runs `action` on the main host, and lets all see what it wrote. All must call it."""
        hosts.on_main(lambda: self.write_alone(action))
        if self._mirror:
            if not hosts.is_main():
                self._mirror.download()
            hosts.barrier()

    def write_alone(self, action: Callable[[], object]) -> None:
        """The main host's part of `write`. The others see its files after the next `write`."""
        action()
        if self._mirror:
            self._mirror.upload()


class _Mirror:
    """Keeps a bucket and a local folder alike. Only the main host uploads."""

    def __init__(self, url: str, folder: Path) -> None:
        self._url, self._folder, self._token = url, folder, uuid.uuid4().hex.encode()
        self._copied: Versions = {}

    def claim(self) -> None:
        with self._bucket() as (store, root):
            store.pipe_file(str(root / _WRITER), self._token)

    def upload(self) -> None:
        with self._bucket() as (store, root):
            if store.cat_file(str(root / _WRITER)) != self._token:
                raise UserError(
                    f"another run has taken over {self._url}. Choose another --workdir."
                )
            changed, gone = self._differences(versions := self._local_versions())
            for name in changed:  # A log may grow meanwhile, which `put_file` does not allow.
                path = self._folder / name
                with path.open("rb") as old, store.open(str(root / name), "wb") as new:
                    shutil.copyfileobj(old, new)
            for name in gone:
                with contextlib.suppress(FileNotFoundError):
                    store.rm_file(str(root / name))
        self._copied = versions

    def download(self) -> None:
        with self._bucket() as (store, root):
            listing = store.find(f"{root}/", detail=True).items()
            files = {
                PurePosixPath(key).relative_to(root): details
                for key, details in listing
                if key != str(root) and not key.endswith("/")  # Those only mark folders.
            }
            changed, gone = self._differences(versions := _without_hidden(files))
            for name in changed:
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                store.get_file(str(root / name), str(self._folder / name))
            for name in gone:
                (self._folder / name).unlink(missing_ok=True)
        self._copied = self._local_versions() if hosts.is_main() else versions

    @contextlib.contextmanager
    def _bucket(self) -> Iterator[tuple[fsspec.AbstractFileSystem, PurePosixPath]]:
        """The bucket's client and our folder in it, with any failure as a `UserError`."""
        try:
            store, root = fsspec.url_to_fs(self._url)
            store.invalidate_cache()  # Clients keep listings for ever, whatever other hosts write.
            yield store, PurePosixPath(root)
        except UserError:
            raise
        except Exception as error:  # The clients' errors share no base class.
            raise UserError(f"cannot use {self._url}: {str(error).rstrip('.')}.") from error

    def _local_versions(self) -> Versions:
        files = {
            x.relative_to(self._folder): x.stat() for x in self._folder.rglob("*") if x.is_file()
        }
        return _without_hidden({name: (x.st_size, x.st_mtime_ns) for name, x in files.items()})

    def _differences(self, versions: Versions) -> tuple[list[str], list[str]]:
        """The files to copy and to remove, so ordered that half a checkpoint never looks whole."""
        changed = [name for name, version in versions.items() if self._copied.get(name) != version]
        gone = self._copied.keys() - versions.keys()
        return (
            sorted(changed, key=lambda name: name.endswith(COMMIT_FILE)),
            sorted(gone, key=lambda name: not name.endswith(COMMIT_FILE)),
        )


def _without_hidden(versions: Mapping[Any, Any]) -> Versions:
    """Leaves out locks and partial files, and any name that would lead out of the folder."""
    return {
        path.as_posix(): version
        for path, version in versions.items()
        if not any(part.startswith(".") for part in path.parts)
    }
