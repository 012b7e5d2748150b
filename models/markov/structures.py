"""Which changes a discrete trait may make, and which of them share a rate."""

import dataclasses
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from phylocause.data.cells import as_number, cell_text, is_missing
from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.graphs.layout import Layout
from phylocause.inference.densities import LOG, NONE
from phylocause.models.priors import Parameter, Prior
from phylocause.models.variables import Factor, find_level, study_layout

RATE_SD = 1.5
STRUCTURES = {
    "equal": "one rate for every change",
    "symmetric": "one rate for each pair of states",
    "all_different": "a rate for each change",
    "by_target": "a rate for each state that is entered",
    "ordered": "a rate for each step between neighbouring states",
    "irreversible": "a rate for each step to the next state, and no way back",
}
_ALIASES = {"er": "equal", "sym": "symmetric", "ard": "all_different"}
_STEPWISE = ("ordered", "irreversible")


@dataclass(frozen=True, eq=False)
class Structure:
    description: str
    index: np.ndarray  # [from, to]: the number of its rate, or NONE
    labels: tuple[str, ...]

    def matrix(self, rates: Any) -> Any:
        """From rates along the last axis, which may be a PyTensor variable. The diagonal is zero."""
        return rates[..., np.maximum(self.index, 0)] * (self.index != NONE)

    @property
    def has_odds(self) -> bool:
        """Whether its rates can make one state commoner than another, with every state reached again and again."""
        return nx.is_strongly_connected(nx.DiGraph(self.index != NONE)) and (self.index != self.index.T).any()


def numbered(description: str, k: int, moves: Mapping[tuple[int, int], str]) -> Structure:
    """Changes with the same label share a rate."""
    numbers = {label: number for number, label in enumerate(dict.fromkeys(moves.values()))}
    index = np.full((k, k), NONE)
    for move, label in moves.items():
        index[move] = numbers[label]
    return Structure(description, index, tuple(numbers))


def as_attribute(rates: Any) -> Any:
    """A table of rate numbers as rows of (from, to, number), which a saved graph can hold."""
    if not isinstance(rates, pd.DataFrame):
        return rates
    rows = []
    for (a, b), cell in zip(itertools.product(rates.index, rates.columns), rates.to_numpy(object).flat, strict=True):
        a, b, text = map(cell_text, (a, b, cell))
        if a == b or is_missing(text) or (value := as_number(text)) == 0:
            continue
        if value is not None and not 0 < value < math.inf:
            raise InputError(
                f"The table of rates has {text} from '{a}' to '{b}'. Write 0 to forbid a change, and otherwise a "
                "positive number, which is the same for changes that share a rate."
            )
        rows.append([a, b, text if value is None else cell_text(value)])
    return rows


def with_unseen_states(study: Study, trait: Factor, rates: Any) -> Factor:
    """Add the states that no species has but that the changes pass through: declared ones, or codes that are drawn."""
    if isinstance(rates, str) and "->" not in rates:
        wanted = set(trait.declared) if _key(rates) in _STEPWISE else set()
    else:
        rows = _arrows(rates) if isinstance(rates, str) else rates if isinstance(rates, list) else []
        wanted = {str(state) for row in rows for state in row[:2]}
    ranked = trait.declared
    if codes := _codes(trait):
        between = (int(state) for state in wanted if state.isdecimal() and codes[0] < int(state) < codes[-1])
        ranked = tuple(map(str, sorted({*codes, *between})))
    if not (unseen := wanted.intersection(ranked).difference(trait.levels)):
        return trait
    order = tuple(state for state in ranked if state in unseen or state in trait.levels)
    levels = tuple(dict.fromkeys((trait.levels[0], *order)))
    allowed = np.tile(~study._has_value(trait.column)[study_layout(study).order, None], len(levels))
    allowed[:, [levels.index(level) for level in trait.levels]] = trait.allowed
    return dataclasses.replace(trait, levels=levels, allowed=allowed, order=order)


def _codes(trait: Factor) -> list[int]:
    """The states in order, if they are whole numbers whose order was not declared."""
    is_coded = not trait.declared and all(re.fullmatch(r"0|-?[1-9]\d*", level) for level in trait.order)
    return list(map(int, trait.order)) if is_coded else []


def _require_neighbours(trait: Factor, key: str) -> None:
    """States on either side of one that no species has are not neighbours."""
    codes = _codes(trait)
    ranks = codes or [trait.declared.index(level) for level in trait.order if trait.declared]
    steps = np.diff(ranks)
    # Three codes or more at even steps, such as 10, 20 and 30, have no gap.
    if (steps > 1).any() and not (len(codes) > 2 and np.ptp(steps) == 0):
        low, high = trait.order[steps.argmax() : steps.argmax() + 2]
        arrow = " -> " if key == "irreversible" else " <-> "
        advice = (
            f"Draw the changes, with or without the codes between, as in rates='{arrow.join(trait.order[:4])}'"
            if codes
            else f"Here '{trait.name}' is a cause, which has only its observed states, so draw the changes among those"
        )
        raise InputError(
            f"No species has a state of '{trait.name}' between '{low}' and '{high}', so '{key}' cannot take them to be "
            f"neighbours. {advice}."
        )


def read_structure(trait: Factor, rates: Any = None) -> Structure:
    """By name, from arrows such as "a -> b; b <-> c", or from a table in which equal numbers share a rate."""
    levels, k, rates = trait.levels, len(trait.levels), as_attribute(rates)
    if rates is None:
        # Rates for every change grow as the square of the states, and few trees can inform more than six.
        rates = "all_different" if k <= 3 else "by_target"
    if isinstance(rates, str) and "->" not in rates:
        return _named(trait, rates)
    if not isinstance(rates, str | list):
        raise InputError(
            f"The rates of '{trait.name}' must be a name such as 'equal', arrows such as 'a -> b', or a DataFrame "
            "with the states on both axes."
        )
    rows = _arrows(rates) if isinstance(rates, str) else rates
    moves = {(find_level(trait.name, levels, a), find_level(trait.name, levels, b)): tag for a, b, tag in rows}
    shared: dict[object, list[str]] = {}
    for (a, b), tag in moves.items():
        shared.setdefault(tag, []).append(f"{levels[a]} -> {levels[b]}")
    if not moves or any(a == b for a, b in moves):
        raise InputError(f"The rates of '{trait.name}' must each join two different states. Draw at least one change.")
    return numbered("rates as drawn", k, {move: ", ".join(shared[tag]) for move, tag in moves.items()})


def _arrows(text: str) -> list[tuple[str, str, object]]:
    rows: list[tuple[str, str, object]] = []
    for chain in re.split(r"[;\n]", text):
        parts = [part.strip() for part in re.split(r"(<->|->)", chain)]
        if chain.strip() and (len(parts) == 1 or not all(parts) or any("<-" in part for part in parts[::2])):
            raise InputError(f"Cannot read '{chain.strip()}' in the rates. Write each change as 'a -> b' or 'a <-> b'.")
        for a, arrow, b in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
            rows += [(a, b, (a, b))] + [(b, a, (b, a))] * (arrow == "<->")
    return rows


def _key(name: str) -> str:
    key = name.strip().lower().replace("-", "_").replace(" ", "_")
    return _ALIASES.get(key, key)


def _named(trait: Factor, name: str) -> Structure:
    key, levels = _key(name), trait.levels
    if key not in STRUCTURES:
        raise InputError(
            f"There are no rates '{name}'.{suggestion(key, STRUCTURES)} Choose from {listing(STRUCTURES, 6)}, or draw "
            "the changes, as in 'a -> b; b <-> c'."
        )
    if key in _STEPWISE:
        _require_neighbours(trait, key)
    pairs = list(itertools.permutations(range(len(levels)), 2))
    if key == "irreversible" or (key == "ordered" and len(levels) > 2):
        if not trait.order:
            arrow = " -> " if key == "irreversible" else " <-> "
            raise InputError(
                f"'{key}' needs the order of the states of '{trait.name}', which their names do not give. Draw it, as "
                f"in rates='{arrow.join(levels[:4])}', or make the column an ordered Categorical."
            )
        rank = [trait.order.index(level) for level in levels]
        pairs = [(a, b) for a, b in pairs if rank[b] - rank[a] in ((1,) if key == "irreversible" else (1, -1))]

    def label(a: int, b: int) -> str:
        if key == "symmetric":
            return f"{levels[min(a, b)]} <-> {levels[max(a, b)]}"
        return {"equal": "any change", "by_target": f"any -> {levels[b]}"}.get(key, f"{levels[a]} -> {levels[b]}")

    return numbered(STRUCTURES[key], len(levels), {pair: label(*pair) for pair in pairs})


def joint_structure(
    traits: Sequence[Factor], structures: Sequence[Structure], causes: Sequence[Sequence[int]]
) -> Structure:
    """Traits that change one at a time, each with a set of rates for every combination of its causes' states.

    The last trait's state changes fastest along the joint states.
    """
    states = {state: i for i, state in enumerate(itertools.product(*(range(len(t.levels)) for t in traits)))}
    moves = {}
    for own, (trait, structure) in enumerate(zip(traits, structures, strict=True)):
        for number, label in enumerate(structure.labels):
            targets = [np.flatnonzero(row).tolist() for row in structure.index == number]
            for state, i in states.items():
                given = ", ".join(f"{traits[c].name}={traits[c].levels[state[c]]}" for c in causes[own])
                for level in targets[state[own]]:
                    j = states[(*state[:own], level, *state[own + 1 :])]
                    moves[i, j] = f"{trait.name}: {label}" + (f" | {given}" if given else "")
    return numbered("; ".join(structure.description for structure in structures), len(states), moves)


def total_length(layout: Layout) -> float:
    """In tree heights."""
    return float(layout.branches.length[1:].sum())


def rate_parameters(layout: Layout, labels: Sequence[str], name: str = "rate") -> list[Parameter]:
    """By default a rate would make about the square root of the number of species in changes, over the tree."""
    typical = math.sqrt(len(layout.tips)) / total_length(layout)
    prior = Prior("LogNormal", (math.log(typical / layout.height), RATE_SD))
    return [Parameter(name, label, prior, LOG, 1 / layout.height, start=typical) for label in labels]
