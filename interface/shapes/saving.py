"""Records as JSON and plain arrays. Only the record types that are listed here can be rebuilt."""

import dataclasses
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

_RECORDS = {
    "data.shapes.alignment": ["Recipe", "Shapes"],
    "data.shapes.landmarks": ["Landmarks"],
    "data.shapes.sliding": ["Sliding"],
    "inference.settings": ["Settings"],
    "models.priors": ["Prior"],
    "models.shapes.allometry": ["AllometryRecord", "AllometrySpec"],
    "models.shapes.causal.results": ["Findings", "Outcome"],
    "models.shapes.classical.groups": ["CvaRecord", "ManovaRecord"],
    "models.shapes.classical.linearity": ["LinearityRecord"],
    "models.shapes.classical.phylogenetic": ["SignalRecord"],
    "models.shapes.classical.regression": ["MancovaRecord", "RegressionRecord", "Resampling"],
    "shapes.classifying.novelty": ["NoveltyRecord", "TrialRecord"],
    "shapes.classifying.panel": ["ClassificationRecord"],
    "shapes.classifying.selection": ["SelectionRecord"],
    "shapes.classifying.stress": ["StressRecord"],
}
_MODULES = {name: module for module, names in _RECORDS.items() for name in names}


def pack(value: Any, arrays: dict[int, np.ndarray]) -> Any:
    """Arrays of numbers are set aside, each once."""
    if isinstance(value, np.ndarray):
        if not value.size or value.dtype.kind not in "fiu":
            return {"cells": value.tolist(), "shape": value.shape, "dtype": value.dtype.str}
        arrays.setdefault(id(value), value)
        return {"array": list(arrays).index(id(value))}
    if isinstance(value, pd.Index):
        return {"index": value.tolist(), "names": list(value.names)}
    if isinstance(value, pd.Series):
        cells = value.astype(object).where(value.notna(), None).tolist()
        return {"series": cells, "rows": pack(value.index, arrays)}
    if isinstance(value, pd.DataFrame):
        columns = [cells.astype(object).where(cells.notna(), np.nan).tolist() for _, cells in value.items()]
        return {"frame": columns, "rows": pack(value.index, arrays), "columns": pack(value.columns, arrays)}
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.name != "composite"]
        return {"record": type(value).__name__, "fields": {name: pack(getattr(value, name), arrays) for name in names}}
    if isinstance(value, Mapping):
        return {"mapping": {key: pack(own, arrays) for key, own in value.items()}}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [pack(own, arrays) for own in value]}
    return value


def unpack(saved: Any, arrays: Any) -> Any:
    match saved:
        case {"cells": cells, "shape": shape, "dtype": dtype}:
            return np.array(cells, dtype).reshape(shape)
        case {"array": number}:
            return np.asarray(arrays[f"array_{number}"])
        case {"index": labels, "names": [name]}:
            return pd.Index(labels, name=name)
        case {"index": labels, "names": names}:
            return pd.MultiIndex.from_tuples(list(map(tuple, labels)), names=names)
        case {"series": cells, "rows": rows}:
            return pd.Series(cells, unpack(rows, arrays))
        case {"frame": columns, "rows": rows, "columns": headers}:
            return pd.DataFrame(dict(enumerate(columns)), unpack(rows, arrays)).set_axis(
                unpack(headers, arrays), axis=1
            )
        case {"record": name, "fields": fields}:
            kind = getattr(import_module(f"phylocause.{_MODULES[name]}"), name)
            return kind(**{key: unpack(own, arrays) for key, own in fields.items()})
        case {"mapping": entries}:
            return {key: unpack(own, arrays) for key, own in entries.items()}
        case {"list": entries}:
            return [unpack(own, arrays) for own in entries]
        case {"tuple": entries}:
            return tuple(unpack(own, arrays) for own in entries)
    return saved
