"""Saved fits: one netCDF file that ArviZ can also open. Nothing in it is pickled."""

import json
import zlib
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import xarray as xr

from phylocause.data.files import MAX_BYTES
from phylocause.files import FilePath, replacing
from phylocause.graphs.errors import InputError
from phylocause.graphs.files import Savable
from phylocause.packing import pack, unpack
from phylocause.result import Result, current_versions

FORMAT = 1
_GROUP = "phylocause"
# HDF5 does not notice a changed number, and ignores what follows its end. So a checksum goes there.
_SEAL = b"phylocause crc32"
_SEAL_SIZE = len(_SEAL) + 4
_MOST_EXPANSION = 100
_DAMAGE = (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError, ArithmeticError, StopIteration)
# The kind of any result that is not a `Result`.
_RECORD = "record"
# Imported only when one is loaded, since some need heavy libraries.
_KINDS = {
    "causal": "causal.fit:Fit",
    "classifier": "classify.fit:ClassifierFit",
    "clusters": "characters.clusters:Clusters",
    "correlation": "markov.correlation:CorrelationTest",
    "markov": "markov.fit:MarkovFit",
    "placement": "characters.placement:Placement",
    "pooled": "trees.fit:PooledFit",
    "pooled correlation": "trees.correlation:PooledTest",
    "regimes": "regimes.fit:RegimeFit",
    "shapes": "shapes.analysis:Analysis",
}


def class_of(kind: str) -> Any:
    return resolve_name(f"phylocause.{_KINDS[kind]}")


def save(result: Savable, path: FilePath) -> None:
    kind, (facts, groups) = (result.kind, result._store()) if isinstance(result, Result) else (_RECORD, pack(result))
    facts |= {"format": FORMAT, "kind": kind, "versions": vars(result).get("versions") or current_versions()}
    text = json.dumps(facts, default=_plain).encode()
    tree = result.idata.copy() if hasattr(type(result), "idata") else xr.DataTree()  # type: ignore[attr-defined]
    tree[_GROUP] = xr.Dataset({"facts": ("byte", np.frombuffer(text, np.uint8))})
    for name, group in groups.items():
        tree[f"{_GROUP}/{name}"] = group
    with replacing(path) as scratch:
        tree.to_netcdf(scratch, engine="h5netcdf", encoding={f"/{_GROUP}": {"facts": {"zlib": True}}})
        seal = _seal(scratch.read_bytes())
        with scratch.open("ab") as file:
            file.write(seal)


def _seal(content: bytes | memoryview) -> bytes:
    return _SEAL + zlib.crc32(content).to_bytes(4)


def _check_seal(content: bytes) -> None:
    """A file that another netCDF program has written again has none."""
    seal = content[-_SEAL_SIZE:]
    if seal.startswith(_SEAL) and seal != _seal(memoryview(content)[:-_SEAL_SIZE]):
        raise ValueError("the checksum differs")


def _plain(value: Any) -> Any:
    """A graph built by hand may carry anything in its attributes."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def load(path: FilePath) -> Any:
    """Open a result that `.save(path)` wrote."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file '{path}'. Check the name and the folder.")
    try:
        result = _read(file)
    except InputError as error:
        raise InputError(f"Cannot open '{file.name}'. {error}") from None
    except _DAMAGE as error:
        message = f"'{file.name}' is damaged, or is not a saved fit. Use a file that `.save()` wrote."
        raise InputError(message) from error
    if isinstance(result, Result):
        result._warn_if_unconverged()
    return result


def _read(file: Path) -> Any:
    _check_seal(file.read_bytes())
    with xr.open_datatree(file, engine="h5netcdf") as tree:
        if tree.nbytes > max(MAX_BYTES, _MOST_EXPANSION * file.stat().st_size):
            raise InputError(f"It would unpack to over {_MOST_EXPANSION} times its size, which no saved fit does.")
        saved = tree[_GROUP].load()
    facts = json.loads(np.asarray(saved["facts"]).tobytes())
    if facts["format"] > FORMAT or facts["kind"] not in (*_KINDS, _RECORD):
        raise InputError(f"It was saved by phylocause {facts['versions']['phylocause']}. Upgrade to open it.")
    if facts["kind"] != _RECORD:
        return class_of(facts["kind"])._restore(facts, saved)
    if not isinstance(result := unpack(facts, saved), Savable):
        raise TypeError("it holds no result")
    vars(result)["versions"] = facts["versions"]
    return result
