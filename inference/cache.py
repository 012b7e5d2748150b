"""Where compiled kernels are kept."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from numba.core.caching import IndexDataCacheFile
from platformdirs import user_cache_path

from phylocause.graphs.errors import warn

_VARIABLE = "PHYLOCAUSE_CACHE"


def cache_folder(name: str) -> Path:
    """Numba fails where it can write nowhere, so a temporary folder stands in for this run and its workers."""
    folder = Path(os.environ.get(_VARIABLE) or user_cache_path("phylocause")).expanduser() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        warn(
            f"Cannot write in '{folder.parent}' ({error.strerror}), so every run will compile again. Set {_VARIABLE} "
            "to a folder of your own."
        )
        os.environ[_VARIABLE] = temporary = tempfile.mkdtemp(prefix="phylocause-")
        atexit.register(shutil.rmtree, temporary, ignore_errors=True)
        return Path(temporary) / name
    return folder


class LabelledEntries(IndexDataCacheFile):
    """Numba numbers a function's files without a lock. Two processes that compile it at once, for different types or
    processors, can take one number, and leave an index that names the other's code. So each file says what it holds."""

    def _label(self, key: Any) -> tuple[Any, ...]:
        return key, self._version, self._source_stamp

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._label(key), data))

    def load(self, key: Any) -> Any:
        label, data = super().load(key) or (None, None)
        return data if label == self._label(key) else None
