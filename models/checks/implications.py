"""Tests of the independencies that a graph implies, under each draw's own process and events."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from phylocause.graphs.causal.independence import basis_set
from phylocause.inference.gaussian.gram import gram_of
from phylocause.models.causal.draws import Draws, State
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.spec import Spec
from phylocause.models.design import expand
from phylocause.models.variables import Factor

LEVEL = 0.05
_STATES = 100


def implication_table(draws: Draws) -> pd.DataFrame:
    """A row for each claim of the basis set. `p_value` is NaN where it cannot be tested."""
    spec, states, rows = draws.spec, list(draws.states(_STATES)), []
    nodes = {node.subject: node for node in spec.nodes if node.name == node.subject}
    rank = {node.subject: number for number, node in enumerate(spec.nodes)}
    for *pair, given in basis_set(spec.dag):
        if not {*pair, *given} <= set(spec.present_dag):  # about the past, which nothing measures
            continue
        # The residual of the later trait is independent of all that the model puts before it.
        x, y = sorted(pair, key=lambda name: rank.get(name, -1))
        tests = [_test(state, nodes[y], x, sorted(given)) for state in states] if y in nodes else [(np.nan, np.nan)]
        rows.append((x, y, ", ".join(sorted(given)), *np.mean(tests, axis=0)))
    table = pd.DataFrame(rows, columns=["x", "y", "given", "z", "p_value"]).astype({"z": float, "p_value": float})
    table["p_adjusted"] = holm(table["p_value"])
    return table.assign(flagged=table["p_adjusted"] < LEVEL)


def holm(p_values: pd.Series) -> pd.Series:
    ranked = p_values.dropna().sort_values()
    return (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1.0).reindex(p_values.index)


def _columns(spec: Spec, state: State, names: list[str]) -> np.ndarray:
    """[column, tip], with NaN where a value is neither known nor sampled."""
    variables = {v.name: v for v in spec.variables}
    values = {
        v.name: np.where(v.exact | spec.sampled(v), state.values[v.name], np.nan)
        if isinstance(v, Factor)
        else state.values[v.name]
        for v in (variables[name] for name in names)
    }
    columns = [predictor.column(values) for predictor in expand("", [(name,) for name in names], variables)]
    return np.reshape(columns, (-1, len(spec.layout.tips)))


def _test(state: State, node: Node, x: str, given: list[str]) -> tuple[float, float]:
    """The z-score of x's slope if it has just one, and the p-value for adding it to the node's regression."""
    spec, traits, design = state.spec, state.conditioned(node), state.design(node)
    others = [name for name in given if not spec.dag.has_edge(name, node.name)]
    base, added = np.vstack([design[:-1], _columns(spec, state, others)]), _columns(spec, state, [x])
    whole = np.vstack([base, added, design[-1]])
    traits.noise[0, np.isnan(whole).any(axis=0)] = np.inf
    if np.isfinite(traits.noise[0]).sum() < len(whole):
        return np.nan, np.nan
    gram, count = gram_of(spec.layout.branches, traits, np.nan_to_num(whole)), len(base)
    left = gram[count:, count:] - gram[count:, :count] @ np.linalg.lstsq(gram[:count, :count], gram[:count, count:])[0]
    sizes, directions = np.linalg.eigh(left[:-1, :-1])
    is_new = sizes > 1e-9 * gram.diagonal()[count:-1].max()
    if not is_new.any():
        return np.nan, np.nan
    scores = (left[-1, :-1] @ directions)[is_new] / np.sqrt(sizes[is_new])
    return scores[0] if len(added) == 1 else np.nan, chdtrc(len(scores), scores @ scores)
