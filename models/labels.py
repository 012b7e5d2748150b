"""Parameters keyed one by one, such as `sigma[y]`, as the labelled arrays that ArviZ expects."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

type Arrays = dict[str, tuple[tuple[str, ...], Any]]

_TAKEN = {"effect", "intercept", "sigma", "pagel_lambda", "alpha", "half_life", "decay", "within_sd", "association"}
_TAKEN |= {"events", "n_events", "event_rate", "jump_ratio", "trait", "edge", "pair", "species", "draw", "chain"}
_DIMENSIONS = {"effect": "edge", "association": "pair", "weight": "component", "optimum": "regime"}
_DIMENSIONS |= dict.fromkeys(("sigma2", "stationary_variance"), "rate_regime")
_DIMENSIONS |= dict.fromkeys(("rate", "clade_rate"), "transition") | {"origin_ratio": "arrow", "level_width": "level"}
_TAKEN |= {*_DIMENSIONS, *_DIMENSIONS.values(), "shifts", "histories", "root_state", "error_sd", "residual_sd"}


def variable_name(text: str) -> str:
    """A name that PyMC and netCDF accept, and that no parameter has."""
    return (f"{text} (trait)" if text in _TAKEN else text).replace("/", "\N{DIVISION SLASH}").replace("::", ":")


def with_half_lives(values: Mapping[str, Any]) -> dict[str, Any]:
    alphas = {key.removeprefix("alpha"): value for key, value in values.items() if key.partition("[")[0] == "alpha"}
    return dict(values) | {f"half_life{element}": math.log(2) / alpha for element, alpha in alphas.items()}


def grouped(values: Mapping[str, Any], stack: Callable[..., Any] = np.stack) -> tuple[Arrays, dict[str, list[str]]]:
    """Each parameter with its own dimensions, which come last, and the labels along those dimensions."""
    elements: dict[str, dict[str, Any]] = {}
    for key, value in with_half_lives(values).items():
        name, _, element = key.partition("[")
        elements.setdefault(name, {})[element[:-1]] = value
    arrays: Arrays = {}
    coords = {}
    for name, members in elements.items():
        if "" in members:
            arrays[name] = (), members[""]
            continue
        dim = _DIMENSIONS.get(name) or ("trait" if members.keys() == elements["sigma"].keys() else f"{name}_trait")
        arrays[name], coords[dim] = ((dim,), stack(list(members.values()), axis=-1)), list(members)
    return arrays, coords
