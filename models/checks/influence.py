"""How far each effect would move if the outcome were unknown in one clade.

In each draw the process, the events and any sampled causes stay as they are, and the coefficients are fitted again.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from phylocause.models.causal.draws import Draws
from phylocause.models.causal.nodes import Node
from phylocause.models.checks.clade_gram import grams_without

# Nodes times columns squared: each draw holds several arrays of this size.
MOST_CELLS = 10_000_000
# A shift matters from this many SDs, and a clade is small up to this share of the species.
LARGE_SHIFT, SMALL_CLADE = 0.5, 0.1
_Z = float(ndtri(0.975))
_VAGUE_SD = 100.0


def cells(draws: Draws, node: Node) -> int:
    return draws.spec.layout.n_nodes * (len(node.coefficients) + 1) ** 2


def influence_table(draws: Draws, node: Node) -> pd.DataFrame:
    """A row for each effect on the node, and each clade of up to half of the species."""
    layout, sums = draws.spec.layout, np.append(0, np.cumsum(node.trait.observed))
    measured = sums[layout.branches.tip + layout.size] - sums[layout.branches.tip]
    clades = np.flatnonzero(~layout.is_filler & (measured > 0) & (2 * measured <= sums[-1]))
    means, within, between = _moments(draws, node, clades)
    tables = []
    for column, slope in enumerate(node.coefficients):
        if slope.name != "effect":
            continue
        values, variance = draws.values[slope.key], (within + between)[:, column]
        # Differences within each draw carry less Monte Carlo error than the two means do.
        change, added = means[1:, column] - means[0, column], within[1:, column] - within[0, column]
        mean, sd = values.mean() + change, values.std() * np.sqrt(variance[1:] / variance[0])
        # If the model holds, the change has the variance that the loss of the clade adds (Hausman 1978).
        z, shift = change / np.sqrt(added + 1e-9 * variance[0]), change / values.std()
        conflicts = (np.abs(z) > ndtri(1 - 0.025 / len(clades))) & (np.abs(shift) >= LARGE_SHIFT)
        is_lost = (abs(values.mean()) > _Z * values.std()) & (np.sign(values.mean()) * mean < _Z * sd)
        is_needed = is_lost & (measured[clades] <= max(SMALL_CLADE * sums[-1], 1))
        columns = {"edge": slope.element, "clade": layout.clades(clades), "n_species": layout.size[clades]}
        columns |= {"mean": mean * slope.unit, "sd": sd * slope.unit, "shift": shift, "z": z}
        tables.append(
            pd.DataFrame(columns | {"conflicts": conflicts, "needed": is_needed, "dominates": np.abs(shift) > _Z})
        )
    table = pd.concat(tables)
    return table.assign(flagged=table[["conflicts", "needed", "dominates"]].any(axis=1))


def _moments(draws: Draws, node: Node, clades: np.ndarray) -> tuple[np.ndarray, ...]:
    """The mean, and the variance within and between draws, by [no clade and then each left out, coefficient]."""
    # A prior that is not normal is left out, so its coefficient moves as far as the likelihood alone would.
    centre, sd = np.transpose([p.standard_normal() if p.is_normal else (0.0, _VAGUE_SD) for p in node.coefficients])
    totals, count = np.zeros((3, len(clades) + 1, len(sd))), 0
    for state in draws.states(int(np.clip(2 * MOST_CELLS // cells(draws, node), 10, 200))):
        whole, without = grams_without(draws.spec.layout, state.conditioned(node), state.design(node))
        grams = np.concatenate([whole[None], without[clades]])
        covariance = np.linalg.inv(grams[:, :-1, :-1] + np.diag(sd**-2.0))
        mean = np.einsum("cij,cj->ci", covariance, grams[:, :-1, -1] + centre / sd**2)
        totals += mean, mean**2, np.einsum("cii->ci", covariance)
        count += 1
    mean, square, variance = totals / count
    return mean, variance, square - mean**2
