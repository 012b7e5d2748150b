"""Where compiled kernels are kept."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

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
