"""A stand-in for `gs://` in a local folder. Like the real client, it keeps listings for ever."""

from pathlib import Path

import fsspec


def mount(folder):
    """Points every `gs://` URL of this process at `folder`."""

    class Bucket(fsspec.AbstractFileSystem):
        protocol = "gs"

        def ls(self, path, detail=True, **options):
            path = self._strip_protocol(path)
            if path not in self.dircache:
                self.dircache[path] = [self._describe(x) for x in Path(folder, path).iterdir()]
            return self.dircache[path] if detail else [x["name"] for x in self.dircache[path]]

        def invalidate_cache(self, path=None):
            self.dircache.clear()

        def rm_file(self, path):
            Path(folder, path).unlink()
            self.invalidate_cache()

        def _open(self, path, mode="rb", **options):
            if "w" in mode:
                Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
                self.invalidate_cache()
            return Path(folder, path).open(mode)

        def _describe(self, path):
            kind, status = "file" if path.is_file() else "directory", path.stat()
            name = path.relative_to(folder).as_posix()
            return {"name": name, "type": kind, "size": status.st_size, "etag": status.st_mtime_ns}

    fsspec.register_implementation("gs", Bucket, clobber=True)
