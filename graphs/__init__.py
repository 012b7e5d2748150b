"""Trees and causal graphs: structure, with no probability.

Each question takes a graph as text or as a `DiGraph`. Names are imported on first use.
"""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "adjustment": ["adjustment_sets"],
    "advice": ["Advice", "advice"],
    "equivalence": ["EquivalenceClass", "are_equivalent", "equivalence_class"],
    "independence": ["basis_set", "d_separated", "independencies"],
    "paths": ["OpenPath", "open_paths"],
    "unrolling": ["unroll"],
    "writing": ["to_dagitty", "to_dot"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.causal.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
