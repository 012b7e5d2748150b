"""Writing without ever leaving half a file."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name

from phylocause.graphs.errors import InputError

type FilePath = str | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once it is whole."""
    target = Path(path).expanduser()
    scratch = target.parent / f".{secrets.token_hex(6)}.part"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write '{path}': {error.strerror or error}. Choose another place.") from None


class Savable:
    """Results come from every layer and the one format knows them all, so it is looked up only when it is used."""

    def save(self, path: FilePath) -> Path:
        """Write one netCDF file for `pc.load`, and return its path."""
        resolve_name("phylocause.storage:save")(self, path)
        return Path(path)
