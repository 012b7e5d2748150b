"""Values that were not measured: missing species, ancestors, new species and residuals."""

import dataclasses

import numpy as np
import pandas as pd

from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout
from phylocause.graphs.tree import plain_name
from phylocause.inference.gaussian.passes import OTHERS_MEAN, OTHERS_VARIANCE, Traits, draw_states, smooth
from phylocause.models.causal.draws import Draws
from phylocause.models.causal.spec import Node
from phylocause.models.summaries import describe
from phylocause.models.variables import Factor, Variable, apply_transform, find_level


def draw_residuals(layout: Layout, traits: Traits, rng: np.random.Generator) -> np.ndarray:
    return draw_states(layout.branches, traits, 0, rng.standard_normal((2, layout.n_nodes)))[0]


def level_probabilities(draws: Draws, factor: Factor) -> np.ndarray:
    """[node, level]."""
    [character] = (own for own in draws.spec.characters if factor in own.factors)
    total = sum(space.marginals(**given) for space, given in (state.markov(character) for state in draws.states()))
    levels = character.space.by_level(character.factors.index(factor), total)  # type: ignore[arg-type]
    return levels / levels.sum(axis=1, keepdims=True)


def _draw_everywhere(draws: Draws, target: Node, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The target's true value at the given nodes. An ancestor's causes act on it as a tip's do."""
    spec, layout, rows = draws.spec, draws.spec.layout, []
    for state in draws.states():
        values = state.draw_levels(rng)
        for node in spec.nodes[: spec.nodes.index(target) + 1]:
            residuals = draw_residuals(layout, state.conditioned(node), rng)
            values[node.name] = state.mean(node, values) + residuals
            values[node.name][layout.branches.tip_nodes[node.trait.exact]] = node.trait.value[node.trait.exact]
        rows.append(values[target.name][nodes])
    return target.trait.in_units(np.array(rows))


def by_species(layout: Layout, table: pd.DataFrame) -> pd.DataFrame:
    """From the layout's order to the study's."""
    return table.iloc[np.argsort(layout.order)].rename_axis("species")


def predict_species(draws: Draws, node: Node, rng: np.random.Generator) -> pd.DataFrame:
    layout, trait = draws.spec.layout, node.trait
    table = describe(_draw_everywhere(draws, node, layout.branches.tip_nodes, rng), layout.tips)
    # Exact values are given back without rounding noise.
    table.loc[trait.exact] = trait.in_units(trait.value[trait.exact])[:, None] * [1, 0, 1, 1]
    return by_species(layout, table.assign(measured=trait.observed))


def ancestral_states(draws: Draws, node: Node, rng: np.random.Generator) -> pd.DataFrame:
    names, nodes, columns = draws.spec.layout.ancestors()
    return describe(_draw_everywhere(draws, node, nodes, rng), names).assign(**columns).rename_axis("node")


def predict_new(draws: Draws, node: Node, frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A row named for a species of the study keeps that species' residual. Any other is a new lineage from the root."""
    layout = draws.spec.layout
    causes = {variable.name: variable for predictor in node.predictors for variable, _ in predictor.parts}
    values = {name: _read_cause(variable, frame) for name, variable in causes.items()}
    tips = _tips_named(layout, frame)
    places, deepest = layout.branches.tip_nodes[tips], layout.branches.depth.argmax()
    rows = []
    for state in draws.states():
        lineage = state.process(dataclasses.replace(node, spreads=()))
        lineage.events[:] = 0
        spread = np.sqrt(smooth(layout.branches, lineage, 0)[1][OTHERS_VARIANCE, deepest])
        residuals = draw_residuals(layout, state.conditioned(node), rng)[places]
        new = spread * rng.standard_normal(len(frame))
        rows.append(state.mean(node, values) + np.where(tips >= 0, residuals, new))
    return describe(node.trait.in_units(np.array(rows)), frame.index).assign(in_tree=tips >= 0)


def _tips_named(layout: Layout, frame: pd.DataFrame) -> np.ndarray:
    """Each row's tip or -1, by its `species` column or else its index. Mere row numbers name nothing."""
    names = next((frame[column] for column in frame if str(column).casefold() == "species"), frame.index)
    if isinstance(names, pd.RangeIndex):
        return np.full(len(frame), -1)
    places = {plain_name(tip).casefold(): number for number, tip in enumerate(layout.tips)}
    return np.array([places.get(plain_name(str(name)).casefold(), -1) for name in names], np.int64)


def _read_cause(variable: Variable, frame: pd.DataFrame) -> np.ndarray:
    header = variable.name if variable.name in frame else variable.column
    if header not in frame:
        raise InputError(f"The new data have no column '{header}'. They have {listing(frame.columns, 12)}.")
    cells = frame[header] if isinstance(variable, Factor) else pd.to_numeric(frame[header], errors="coerce")
    if cells.isna().any():
        raise InputError(
            f"In the new data, '{header}' is missing or unreadable for {listing(frame.index[cells.isna()])}. "
            "Fill it in, or add those species to the study, where a cause may be missing."
        )
    if isinstance(variable, Factor):
        return np.array([find_level(variable.name, variable.levels, cell) for cell in cells], dtype=float)
    transform = None if header == variable.name else variable.transform
    values = apply_transform(transform, cells.to_numpy(dtype=float), header, frame.index.to_numpy())
    return (values - variable.centre) / variable.scale


def residual_table(draws: Draws, *, standardized: bool) -> pd.DataFrame:
    """Each measurement less its regression, or its z-score given all the other species; both are posterior means."""
    layout, columns = draws.spec.layout, {}
    for node in draws.spec.nodes:
        total, count = np.zeros(len(layout.tips)), 0
        for state in draws.states():
            measured, variance = state.measurements(node)
            residual = measured - state.mean(node, state.values)
            if standardized:
                table = smooth(layout.branches, state.conditioned(node), 0)[1][:, layout.branches.tip_nodes]
                residual = (residual - table[OTHERS_MEAN]) / np.sqrt(table[OTHERS_VARIANCE] + variance)
            total, count = total + residual, count + 1
        columns[node.name] = total / count * (1.0 if standardized else node.trait.scale)
    return by_species(layout, pd.DataFrame(columns, index=layout.tips))
