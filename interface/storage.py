"""Saved fits: one netCDF file that ArviZ can also open. Nothing in it is pickled."""

import json
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import xarray as xr

from phylocause.files import FilePath, replacing
from phylocause.graphs.errors import InputError
from phylocause.result import Result

FORMAT = 1
_GROUP = "phylocause"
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
    result = class_of(facts["kind"])._restore(facts, saved)
    result._warn_if_unconverged()
    return result
