"""Values that were not measured: missing species, ancestors, new species and residuals."""

import dataclasses

import networkx as nx
import numpy as np
import pandas as pd

from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.layout import Layout
from phylocause.graphs.tree import plain_name
from phylocause.inference.gaussian.passes import OTHERS_MEAN, OTHERS_VARIANCE, smooth
from phylocause.models.causal.draws import Draws, State
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.spec import Spec
from phylocause.models.causal.world import Values, World, new_world
from phylocause.models.families import BINOMIAL
from phylocause.models.markov.causes import Character
from phylocause.models.summaries import describe
from phylocause.models.variables import Factor, Variable, apply_transform, find_level, find_source, unmeasured


def _markov_levels(draws: Draws, character: Character, factor: Variable) -> np.ndarray:
    total = sum(space.marginals(**given) for space, given in (state.markov(character) for state in draws.states()))
    levels = character.space.by_level(character.factors.index(factor), total)  # type: ignore[arg-type]
    return levels / levels.sum(axis=1, keepdims=True)


def level_probabilities(draws: Draws, factor: Factor, rng: np.random.Generator) -> np.ndarray:
    """[node, level]."""
    spec, tips = draws.spec, draws.spec.layout.branches.tip_nodes
    for character in (own for own in spec.characters if factor in own.factors):
        return _markov_levels(draws, character, factor)
    [outcome] = (own for own in spec.outcomes if own.variable is factor)
    known, total = factor.exact | spec.sampled(factor), np.zeros((spec.layout.n_nodes, len(factor.levels)))
    for state in draws.states():
        world = new_world(state, np.arange(len(total)), rng)
        chances = world.expected(outcome, world.values).T
        chances[tips[known]] = np.eye(len(factor.levels))[state.values[factor.name][known].astype(int)]
        total += chances
    return total / total.sum(axis=1, keepdims=True)


def _true_values(world: World, node: Node, values: Values) -> np.ndarray:
    """[level, place]: a continuous trait in its own units, a count's expectation, or each level's chance."""
    if node.outcome:
        return world.expected(node.outcome, values)
    return node.trait.in_units(world.follow(node.name, values))[None]


def _draw_everywhere(draws: Draws, node: Node, places: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An ancestor's causes act on it as a tip's do."""
    worlds = (new_world(state, places, rng) for state in draws.states())
    return np.array([_true_values(world, node, world.values)[0] for world in worlds])


def by_species(layout: Layout, table: pd.DataFrame) -> pd.DataFrame:
    """From the layout's order to the study's."""
    return table.iloc[np.argsort(layout.order)].rename_axis("species")


def predict_species(draws: Draws, node: Node, rng: np.random.Generator) -> pd.DataFrame:
    layout, trait = draws.spec.layout, node.trait
    table = describe(_draw_everywhere(draws, node, layout.branches.tip_nodes, rng), layout.tips)
    # Exact values are given back without rounding noise.
    table.loc[trait.exact] = trait.in_units(trait.value[trait.exact])[:, None] * [1, 0, 1, 1]
    return by_species(layout, table.assign(measured=node.measured))


def require_ancestors(spec: Spec, name: str) -> None:
    if lagging := [n.name for n in spec.nodes if n.tracks and nx.has_path(spec.dag, n.name, name)]:
        raise InputError(
            f"'{lagging[0]}' follows its cause's history, which is kept only as it affects the tips, so '{name}' has "
            "no ancestral states. Use timing='present' for those."
        )


def ancestral_states(draws: Draws, node: Node, rng: np.random.Generator) -> pd.DataFrame:
    names, nodes, columns = draws.spec.layout.ancestors
    return describe(_draw_everywhere(draws, node, nodes, rng), names).assign(**columns).rename_axis("node")


def predict_new(draws: Draws, node: Node, frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A row named for a species of the study keeps that species' residual. Any other is a new lineage from the root."""
    spec, layout = draws.spec, draws.spec.layout
    causes = {variable.name: variable for predictor in node.predictors for variable, _ in predictor.parts}
    values = {name: _read_cause(variable, frame) for name, variable in causes.items()}
    for outcome in (own for own in spec.outcomes if own.family == BINOMIAL and own.variable.name in values):
        name = outcome.variable.name
        shares = outcome.variable.in_units(values[name]) / _read_option(spec, name, "trials", frame)  # type: ignore[union-attr]
        values[name] = outcome.standardise(shares)
    values |= {p.via: dataclasses.replace(p, via="").column(values) for p in node.predictors if p.via}
    tips, rows = _tips_named(layout, frame), []
    sizes = {node.subject: np.exp(_read_option(spec, node.subject, "offset", frame))}
    for state in draws.states():
        world = new_world(state, layout.branches.tip_nodes[tips], rng)
        residuals, errors = {}, {}
        for part in (own for own in spec.nodes if own.subject == node.subject):
            new = rng.standard_normal((2, len(frame))) * [[_lineage_sd(state, part)], [state.error(part)]]
            own = world.residuals[part.name], world.errors[part.name]
            residuals[part.name], errors[part.name] = np.where(tips >= 0, own, new)
        rows.append(
            _true_values(dataclasses.replace(world, residuals=residuals, errors=errors, sizes=sizes), node, values)
        )
    if isinstance(node.variable, Factor):
        table = pd.DataFrame(np.mean(rows, axis=0).T, frame.index, list(node.variable.levels))
    else:
        table = describe(np.array(rows)[:, 0], frame.index)
    return table.assign(in_tree=tips >= 0)


def _lineage_sd(state: State, node: Node) -> float:
    branches = state.spec.layout.branches
    lineage = state.process(dataclasses.replace(node, spreads=()))
    lineage.events[:] = 0
    return float(np.sqrt(smooth(branches, lineage, 0)[1][OTHERS_VARIANCE, branches.depth.argmax()]))


def _read_option(spec: Spec, name: str, option: str, frame: pd.DataFrame) -> np.ndarray:
    """Each row's trials or offset."""
    given = spec.dag.nodes[name].get(option) or 0.0
    if isinstance(given, str) and not given.strip().isdecimal():
        column, transform = find_source(spec.study, given)
        return _read_cause(dataclasses.replace(unmeasured(given, 0), column=column, transform=transform), frame)
    return np.full(len(frame), float(given))


def _tips_named(layout: Layout, frame: pd.DataFrame) -> np.ndarray:
    """Each row's tip or -1, by its `species` column or else its index. Mere row numbers name nothing."""
    names = next((frame[column] for column in frame if str(column).casefold() == "species"), frame.index)
    if isinstance(names, pd.RangeIndex):
        return np.full(len(frame), -1)
    places = {plain_name(tip).casefold(): number for number, tip in enumerate(layout.tips)}
    return np.array([places.get(plain_name(str(name)).casefold(), -1) for name in names], np.int64)


def _read_cause(variable: Variable, frame: pd.DataFrame) -> np.ndarray:
    if not variable.column:
        raise InputError(f"'{variable.name}' is latent, so no row can give it. Use fit.do to set the other causes.")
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
    for node in (node for node in draws.spec.nodes if not node.is_latent):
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
