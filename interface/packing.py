"""Any record as JSON and bytes: a list of steps, each of which makes one value from earlier ones.

A record is saved as its constructor's arguments. A step can name only what is listed here.
"""

import datetime
import functools
import inspect
import math
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from types import FunctionType
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import xarray as xr

from phylocause.data.characters.matrix import CharacterMatrix
from phylocause.data.study import Study
from phylocause.graphs.dags import graph_from_dict, graph_to_dict
from phylocause.graphs.errors import InputError
from phylocause.graphs.layout import Layout, lay_out
from phylocause.graphs.tree import Tree

_OURS = {
    "auditing.figures": "densities dot_rows fitted_curves histograms normal_quantiles sample_size trade_offs",
    "characters.testing": "ClusterTest",
    "checks.figures": "adequacy_figure implications_figure influence_figure sensitivity_figure",
    "checks.record": "Check Checks",
    "classify.baselines": "DiscriminantFit FlexibleFit",
    "classify.figures": "validation_figure",
    "classify.validation": "CrossValidation",
    "comparing.table": "Comparison.of",
    "data.characters.filters": "Limits",
    "data.characters.matrix": "Character CharacterMatrix.from_dict",
    "data.sections": "Compactness",
    "data.shapes.alignment": "FullFit Recipe Shapes Warps",
    "data.shapes.landmarks": "Landmarks",
    "data.shapes.ordination": "Ordination",
    "data.shapes.sliding": "Sliding",
    "data.study": "Study.from_json",
    "graphs.clade": "Clade",
    "graphs.dags": "graph_from_dict",
    "graphs.layout": "lay_out",
    "graphs.regimes": "RegimeMap",
    "graphs.tree": "Tree.from_dict",
    "inference.diagnostics": "Diagnostics",
    "inference.settings": "Settings",
    "markov.shortcuts": "DarwinsScenario MkFit",
    "models.characters.agreement": "Agreement",
    "models.characters.null": "Null",
    "models.characters.partitions": "Recipe",
    "models.characters.pipeline": "Clustering Spec",
    "models.characters.resampling": "Stability",
    "models.checks.classifying.separation": "Trials",
    "models.checks.comparing.parts": "Effect",
    "models.checks.comparing.record": "ComparisonRecord",
    "models.classical.hansen": "HansenML",
    "models.classical.mk": "MkMaximum PagelTest",
    "models.classical.path_record": "PathAnalysis",
    "models.classical.pgls": "PGLS",
    "models.classical.pooled": "PooledMk PooledPagelTest PooledRegression",
    "models.classical.sample": "Sample",
    "models.classical.signal": "Signal",
    "models.classify.baselines": "Flexible Gaussian Recorded",
    "models.classify.sample": "Measures Sample",
    "models.design": "Predictor",
    "models.markov.spec": "MarkovSpec",
    "models.markov.states": "StateSpace",
    "models.markov.structures": "Structure",
    "models.priors": "Prior",
    "models.shapes.allometry": "AllometryRecord AllometrySpec",
    "models.shapes.causal.results": "Findings Outcome",
    "models.shapes.classical.groups": "CvaRecord ManovaRecord",
    "models.shapes.classical.linearity": "LinearityRecord",
    "models.shapes.classical.phylogenetic": "SignalRecord",
    "models.shapes.classical.regression": "MancovaRecord RegressionRecord Resampling",
    "models.singular": "SingularRecord",
    "models.variables": "Continuous Factor",
    "shapes.bayesian": "Allometry",
    "shapes.classifying.novelty": "Novelty NoveltyRecord NoveltyTrial TrialRecord",
    "shapes.classifying.panel": "Classification ClassificationRecord",
    "shapes.classifying.selection": "Selection SelectionRecord",
    "shapes.classifying.stress": "Stress StressRecord",
    "shapes.description": "Overview",
    "shapes.groups": "Cva Manova",
    "shapes.node": "ShapeFit",
    "shapes.pooled": "PooledShapeFit",
    "shapes.regressions": "Linearity Mancova Regression Signal",
    "singular": "SingularComparison",
}
NAMES = {f"phylocause.{module}:{name}" for module, names in _OURS.items() for name in names.split()}


def _listed(name: str) -> Any:
    if name not in NAMES:
        raise InputError(f"It names '{name[:80]}', which no result of this release holds. Upgrade to open it.")
    return resolve_name(name)


_PLAIN: dict[str, Callable[..., Any]] = {
    "list": lambda *cells: list(cells),
    "tuple": lambda *cells: cells,
    "set": lambda *cells: frozenset(cells),
    "dict": lambda *cells: dict(zip(cells[::2], cells[1::2], strict=True)),
    "objects": lambda shape, *cells: np.fromiter(cells, object, len(cells)).reshape(shape),
    "categorical": pd.Categorical.from_codes,
    "typed": pd.array,
    "interval": pd.Interval,
    "time": pd.Timestamp,
    "date": datetime.date,
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "levels": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "index": lambda cells, name: pd.Index(cells, name=name),
    "series": lambda cells, rows, name: pd.Series(cells, rows, name=name),
    "frame": lambda rows, headers, *columns: pd.DataFrame(dict(enumerate(columns)), rows).set_axis(headers, axis=1),
    "name": _listed,
    "partial": lambda function, args, keywords: functools.partial(function, *args, **keywords),
}


def _name(own: Any) -> str:
    if (name := f"{own.__module__}:{own.__qualname__}") not in NAMES:
        raise TypeError(f"{name} is not listed as a part of a saved result")
    return name


def _cells(column: pd.Series | pd.Index) -> Any:
    return np.asarray(column) if isinstance(column.dtype, np.dtype) else column.array


def _step(value: Any) -> tuple[Any, ...] | None:
    """What makes the value, and its arguments. A record may say so itself, in `_remade_by`."""
    match value:
        case type() | FunctionType():
            return "name", _name(value)
        case _ if hasattr(type(value), "_remade_by"):
            maker, *arguments = value._remade_by()
            return _name(maker), *arguments
        case Tree() | CharacterMatrix():
            return _name(value.from_dict), value.to_dict()
        case Study():
            return _name(Study.from_json), value.to_json()
        case Layout():
            return _name(lay_out), value.tree
        case nx.DiGraph():
            return _name(graph_from_dict), graph_to_dict(value)
        case _ if type(value).__module__.startswith("phylocause."):
            names = inspect.signature(type(value)).parameters
            fields = {name: getattr(value, name if hasattr(value, name) else f"_{name}") for name in names}
            return "record", _name(type(value)), fields
        case functools.partial():
            return "partial", value.func, value.args, value.keywords
        case np.ndarray():
            return "objects", value.shape, *value.ravel()
        case pd.Categorical():
            return "categorical", value.codes, value.categories, value.ordered
        case pd.api.extensions.ExtensionArray():
            return "typed", np.asarray(value, object), str(value.dtype)
        case pd.Interval():
            return "interval", value.left, value.right, value.closed
        case datetime.datetime() if value is not pd.NaT:
            return "time", value.isoformat()
        case datetime.date() if value is not pd.NaT:
            return "date", value.year, value.month, value.day
        case pd.RangeIndex():
            return "range", value.start, value.stop, value.step, value.name
        case pd.MultiIndex():
            return "levels", list(value.levels), list(value.codes), list(value.names)
        case pd.Index():
            return "index", _cells(value), value.name
        case pd.Series():
            return "series", _cells(value), value.index, value.name
        case pd.DataFrame():
            return "frame", value.index, value.columns, *(_cells(column) for _, column in value.items())
        case Mapping():
            return "dict", *(cell for pair in value.items() for cell in pair)
        case list() | tuple():
            return "list" if isinstance(value, list) else "tuple", *value
        case set() | frozenset():
            return "set", *sorted(value, key=str)
    return None


def pack(whole: Any) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
    """A value that is held in several places is saved once. Among a step's arguments, `[n]` is the nth step's value."""
    steps: list[list[Any]] = []
    made: dict[int, tuple[list[int], Any]] = {}  # holding each value keeps its id its own
    content = bytearray()

    def refer(value: Any) -> Any:
        if value is None or isinstance(value, str | int | float | np.generic):
            return value
        if id(value) not in made:
            step: tuple[Any, ...] | None
            if isinstance(value, np.ndarray) and not value.dtype.hasobject:
                step = "array", value.dtype.str, len(content), *value.shape
                content.extend(value.tobytes())
            elif not (step := _step(value)):  # a cell of the user's own, such as a path
                return math.nan if value is pd.NA or value is pd.NaT else str(value)
            steps.append(list(map(refer, step)))
            made[id(value)] = [len(steps) - 1], value
        return made[id(value)][0]

    refer(whole)
    return {"steps": steps}, {"arrays": xr.Dataset({"content": ("place", np.frombuffer(content, np.uint8))})}


def unpack(facts: Mapping[str, Any], groups: Any) -> Any:
    content = np.asarray(groups["arrays"]["content"])
    values: list[Any] = []

    def array(dtype: str, start: int, *shape: int) -> np.ndarray:
        return np.frombuffer(content, dtype, math.prod(shape), start).reshape(shape).copy()

    makers = _PLAIN | {"array": array, "record": lambda name, fields: _listed(name)(**fields)}
    for name, *arguments in facts["steps"]:
        given: list[Any] = [values[own[0]] if isinstance(own, list) else own for own in arguments]
        values.append((makers.get(name) or _listed(name))(*given))
    return values[-1]
