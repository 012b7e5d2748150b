"""Saved fits: one netCDF file that ArviZ can also open. Nothing in it is pickled."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from phylocause.causal.fit import Fit
from phylocause.classify.fit import ClassifierFit
from phylocause.files import FilePath, replacing
from phylocause.graphs.errors import InputError
from phylocause.markov.correlation import CorrelationTest
from phylocause.markov.fit import MarkovFit
from phylocause.regimes.fit import RegimeFit
from phylocause.result import Result
from phylocause.shapes.analysis import Analysis
from phylocause.trees.correlation import PooledTest
from phylocause.trees.fit import PooledFit

FORMAT = 1
_GROUP = "phylocause"
_KINDS: dict[str, Any] = {
    kind.kind: kind for kind in (Fit, RegimeFit, MarkovFit, CorrelationTest, PooledFit, PooledTest, ClassifierFit)
} | {Analysis.kind: Analysis}


def save(result: Result, path: FilePath) -> None:
    facts, groups = result._store()
    facts |= {"format": FORMAT, "kind": result.kind, "versions": result.versions}
    text = json.dumps(facts, default=_plain).encode()
    tree = result.idata.copy()
    tree[_GROUP] = xr.Dataset({"facts": ("byte", np.frombuffer(text, np.uint8))})
    for name, group in groups.items():
        tree[f"{_GROUP}/{name}"] = group
    with replacing(path) as scratch:
        tree.to_netcdf(scratch, engine="h5netcdf", encoding={f"/{_GROUP}": {"facts": {"zlib": True}}})


def _plain(value: Any) -> Any:
    """A graph built by hand may carry anything in its attributes."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def load(path: FilePath) -> Any:
    """Open a result that `.save(path)` wrote."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise InputError(f"There is no file '{path}'. Check the name and the folder.")
    try:
        saved = xr.load_datatree(file, engine="h5netcdf")[_GROUP]
        facts = json.loads(np.asarray(saved["facts"]).tobytes())
    except (OSError, KeyError, ValueError):
        raise InputError(f"'{file.name}' is damaged, or is not a saved fit. Use a file that `.save()` wrote.") from None
    if facts["format"] > FORMAT or facts["kind"] not in _KINDS:
        raise InputError(
            f"'{file.name}' was saved by phylocause {facts['versions']['phylocause']}. Upgrade to open it."
        )
    result = _KINDS[facts["kind"]]._restore(facts, saved)
    result._warn_if_unconverged()
    return result
