"""Whether models are of the same data, and so what they can be compared on."""

from collections.abc import Mapping

import numpy as np

from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.models.checks.comparing.masks import Source, source_of
from phylocause.models.checks.comparing.parts import Part
from phylocause.models.variables import Factor, Variable


def causes_something(part: Part, source: Source) -> bool:
    graph = part.spec.dag
    names = [variable.name for variable in part.variables if source_of(variable) == source]
    # A formula's parentless predictors are regressed on one another.
    linked = any(name in pair for name in names for pair in graph.graph.get("covary", ()))
    return linked or any(set(graph.succ.get(own, ())) - {name} for name in names for own in (name, f"past({name})"))


def common_ground(models: Mapping[str, Part], outcome: str | None) -> Variable | None:
    """The one trait to predict, or None for all of them together. Models of different data are refused."""
    (first, model), *_ = models.items()
    traits = {name: {source_of(v): v for v in own.variables} for name, own in models.items()}
    seen: dict[Source, tuple[str, Variable]] = {}
    for name, own in models.items():
        if odd := set(own.spec.layout.tips) ^ set(model.spec.layout.tips):
            raise InputError(
                f"'{first}' and '{name}' are fitted to different species: only one has {listing(sorted(odd))}. "
                "Fit every model to one study."
            )
        for source, variable in traits[name].items():
            earlier, other = seen.setdefault(source, (name, variable))
            if odd := _differing(_by_species(models[earlier], other), _by_species(own, variable), variable):
                raise InputError(
                    f"'{earlier}' and '{name}' are fitted to different data: '{variable.name}' differs in "
                    f"{listing(sorted(odd))}. Fit every model to one study, and read each trait as the same kind."
                )
    common = [source for source in seen if all(source in own for own in traits.values())]
    if outcome is not None:
        return _named([traits[first][source] for source in common], outcome)
    if len(common) == len(seen):
        return None
    for source, (name, variable) in seen.items():
        for (column, transform), (elsewhere, rival) in seen.items():
            if column == source[0] and (column, transform) not in traits[name]:
                raise InputError(
                    f"'{name}' models '{variable.name}', but '{elsewhere}' models '{rival.name}'. Densities on "
                    "different scales cannot be compared. Use one transform, or name another trait as `outcome`."
                )
    if len(common) == 1 and not any(causes_something(own, common[0]) for own in models.values()):
        return traits[first][common[0]]
    odd_traits = listing(variable.name for source, (_, variable) in seen.items() if source not in common)
    raise InputError(
        f"The models are of different traits: only some have {odd_traits}. Put every trait in every graph, with no "
        "arrow if need be" + ", or name one that they share as `outcome`" * bool(common) + "."
    )


def _named(common: list[Variable], outcome: str) -> Variable:
    found = [v for v in common if v.name == outcome] or [v for v in common if v.column == outcome]
    if len(found) != 1:
        names = [variable.name for variable in common]
        raise InputError(
            f"The outcome must be a trait that every model describes, and '{outcome}' is not."
            f"{suggestion(str(outcome), names)} They share {listing(names) or 'none'}."
        )
    return found[0]


def _by_species(part: Part, variable: Variable) -> dict[str, list]:
    """Each species' possible levels, or its individuals' values."""
    found: dict[str, list] = {tip: [] for tip in part.spec.layout.tips}
    if isinstance(variable, Factor):
        tips, levels = np.nonzero(variable.allowed)
        values = np.array(variable.levels)[levels]
    elif not len(variable.groups):  # a count, whose probability no density can be weighed against
        tips = np.flatnonzero(variable.observed)
        values = np.char.mod("%.6f", variable.in_units(variable.value[tips]) + 1)
    else:
        rows = variable.row_group >= 0
        tips, values = variable.group_tip[variable.row_group[rows]], variable.in_units(variable.row_value[rows])
    for tip, value in sorted(zip(tips.tolist(), values.tolist(), strict=True)):
        found[part.spec.layout.tips[tip]].append(value)
    return found


def _differing(first: Mapping[str, list], second: Mapping[str, list], variable: Variable) -> set[str]:
    def agree(a: object, b: object) -> bool:
        if isinstance(a, float) and isinstance(b, float) and not isinstance(variable, Factor):
            return abs(a - b) <= 1e-9 * (variable.scale + abs(a))
        return a == b

    return {tip for tip, own in first.items() if len(own) != len(second[tip]) or not all(map(agree, own, second[tip]))}
