"""Where the optimum shifted: branch by branch, as sets, and as a map."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from phylocause.graphs.errors import InputError
from phylocause.graphs.regimes import RegimeMap, paint_layout
from phylocause.inference.gaussian.passes import draw_states
from phylocause.models.regimes.draws import RegimeDraws
from phylocause.models.regimes.priors import EVENTS

_STATES = 400
_MOST_SETS = 20
_LEAST_RIVAL = 0.15


@dataclass(frozen=True)
class Shift:
    """One shift, which the data may be unable to place among neighbouring branches; the most probable is first."""

    branches: tuple[int, ...]
    probability: float


def log_odds(draws: RegimeDraws, probability: Any) -> Any:
    """Draws cannot tell odds beyond about their own number, so the odds stop there."""
    limit = np.log(draws.log_likelihood.size * (1 + draws.spec.layout.n_nodes / 20))
    return np.clip(logit(probability), -limit, limit)


def probability_of(draws: RegimeDraws, branches: tuple[int, ...]) -> float:
    """Of a shift on any of these branches."""
    if len(branches) == 1:
        return float(draws.probability[branches[0]])
    return len(np.unique(draws.shifts[np.isin(draws.shifts[:, 1], branches), 0])) / draws.log_likelihood.size


def prior_probability(draws: RegimeDraws) -> float:
    return draws.spec.n_events.branch_probability if draws.spec.n_events else 0.0


def histories(draws: RegimeDraws, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Posterior means by node: the trait, with covariates at their means, and the jump in its optimum given a shift."""
    spec, branches = draws.spec, draws.spec.layout.branches
    n_levels, count = len(spec.coefficients) - len(spec.covariates), 0
    trait, jumps, shifts = np.zeros((3, spec.layout.n_nodes))
    for chain in draws.states(_STATES):
        x, optimum = draw_states(branches, chain.traits, 0, rng.standard_normal((2, len(trait))))
        levels = (
            chain.coefficients[2, 0]
            if spec.is_brownian
            else chain.coefficients[2, :n_levels] @ chain.columns[:n_levels]
        )
        origin = (
            chain.u[-1] if spec.draws_optima else spec.free_optimum.standard_normal()[0] if spec.free_optimum else 0.0
        )
        trait, count = trait + x + levels + chain.weights[-1] * origin, count + 1
        jumps, shifts = jumps + chain.traits.events * (optimum - optimum[branches.parent]), shifts + chain.traits.events
    return spec.trait.in_units(trait / count), spec.trait.scale * jumps / np.where(shifts, shifts, np.nan)


def mean_positions(draws: RegimeDraws) -> np.ndarray:
    nodes, n_nodes = draws.shifts[:, 1], draws.spec.layout.n_nodes
    counts = np.bincount(nodes, minlength=n_nodes)
    return np.bincount(nodes, draws.places[:, 0], n_nodes) / np.where(counts, counts, np.nan)


def shift_table(draws: RegimeDraws, jumps: np.ndarray) -> pd.DataFrame:
    layout, prior = draws.spec.layout, prior_probability(draws)
    nodes = np.flatnonzero(layout.branches.share)
    nodes = nodes[np.argsort(-draws.probability[nodes], kind="stable")]
    columns = {"probability": draws.probability, "n_species": layout.size, "prior": np.full(layout.n_nodes, prior)}
    columns["log_bf"] = (
        log_odds(draws, draws.probability) - logit(prior) if 0 < prior < 1 else np.full(layout.n_nodes, np.nan)
    )
    columns |= {f"jump[{draws.spec.trait.name}]": jumps, "position": mean_positions(draws)}
    return pd.DataFrame({"clade": layout.clades(nodes)} | {name: values[nodes] for name, values in columns.items()})


def shift_sets(draws: RegimeDraws, least_bayes_factor: float) -> pd.DataFrame:
    """The commonest sets, ignoring shifts on branches where the data hardly favour one."""
    layout, total, prior = draws.spec.layout, draws.log_likelihood.size, prior_probability(draws)
    with np.errstate(divide="ignore"):
        is_favoured = log_odds(draws, draws.probability) - logit(prior) >= np.log(least_bayes_factor)
    rows = draws.shifts[is_favoured[draws.shifts[:, 1]]]
    sets = Counter(
        tuple(nodes.tolist()) for nodes in np.split(rows[:, 1], np.searchsorted(rows[:, 0], np.arange(1, total)))
    )
    common = sets.most_common(_MOST_SETS)
    probability = np.array([count / total for _, count in common])
    return pd.DataFrame(
        {
            "shifts": pd.Series([tuple(map(layout.clade, nodes)) for nodes, _ in common], dtype=object),
            "n_shifts": [len(nodes) for nodes, _ in common],
            "probability": probability,
            "cumulative": probability.cumsum(),
        }
    )


def likely_shifts(draws: RegimeDraws, threshold: float) -> dict[int, Shift]:
    """By their most probable branch, and most probable first.

    Neighbours that seldom shift together, as the two branches at the root, are rival places for one shift.
    """
    tree, chance = draws.spec.layout.branches, draws.probability
    left = [node for node in np.argsort(-chance, kind="stable").tolist() if chance[node] > min(threshold, _LEAST_RIVAL)]
    found = []
    while left:
        group = (node := left.pop(0),)
        for other in [o for o in left if o in (tree.parent[node], tree.sibling[node]) or tree.parent[o] == node]:
            if probability_of(draws, (*group, other)) > probability_of(draws, group) + 0.75 * chance[other]:
                group += (left.pop(left.index(other)),)  # type: ignore[assignment]
        found.append(Shift(group, probability_of(draws, group)))
    return {
        shift.branches[0]: shift
        for shift in sorted(found, key=lambda s: -s.probability)
        if shift.probability > threshold
    }


def shifts_as_map(draws: RegimeDraws, threshold: float) -> RegimeMap:
    layout, nodes = draws.spec.layout, list(likely_shifts(draws, threshold))
    if not nodes:
        raise InputError(
            f"No shift has a probability above {threshold}, so there is nothing to paint; the highest is "
            f"{draws.probability.max():.2f}. Lower `threshold`, or fit with {EVENTS} allowed."
        )
    positions, digits = np.nan_to_num(mean_positions(draws), nan=0.5), len(str(len(nodes)))
    changes = [(node, positions[node], f"shift_{number:0{digits}}") for number, node in enumerate(nodes, 1)]
    return paint_layout(layout, "background", changes)
