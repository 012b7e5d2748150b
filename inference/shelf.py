"""The finished parts of a batch, kept on disk under a hash of everything that decides them."""

import pickle
import secrets
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from types import FunctionType
from typing import Any

import cloudpickle
from joblib.hashing import NumpyHasher

from phylocause.graphs.errors import InputError


class _Hasher(NumpyHasher):
    """Blind to what an object has computed about itself, and to which equal values are one object."""

    def memoize(self, value: Any) -> None:
        pass

    def save(self, value: Any) -> None:
        if isinstance(value, type | FunctionType) and (value.__module__ == "__main__" or "<" in value.__qualname__):
            value = cloudpickle.dumps(value)  # the user's own code, which may change under the same name
        kind = type(value)
        if kind.__module__.startswith(("phylocause", "networkx")) and hasattr(value, "__dict__"):
            state = vars(value).items()
            value = kind.__qualname__, {k: v for k, v in state if not isinstance(getattr(kind, k, 0), cached_property)}
        super().save(value)


class Shelf:
    def __init__(self, folder: Path, work: Any, tasks: Sequence[Any]) -> None:
        self.folder = folder / _Hasher().hash((version("phylocause"), work))
        self.files = [self.folder / f"{_Hasher().hash(task)}.pickle" for task in tasks]

    def finished(self) -> dict[int, Any]:
        return {number: pickle.loads(file.read_bytes()) for number, file in enumerate(self.files) if file.is_file()}

    def add(self, number: int, answer: Any) -> None:
        scratch = self.folder / f"{secrets.token_hex(6)}.part"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            scratch.write_bytes(cloudpickle.dumps(answer))
            scratch.replace(self.files[number])
        except OSError as error:
            raise InputError(f"Cannot write in '{self.folder.parent}': {error.strerror}. Choose another.") from None
