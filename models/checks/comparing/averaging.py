"""Effects, averaged over models."""

from collections.abc import Mapping, Sequence

import networkx as nx
import numpy as np
import pandas as pd

from phylocause.graphs.causal.advice import advice
from phylocause.graphs.errors import InputError
from phylocause.models.checks.comparing.parts import Effect

_COLUMNS = ["mean", "sd", "low", "high", "weight", "identified"]


def average_effects(
    effects: Mapping[str, Sequence[Effect]], dags: Mapping[str, nx.DiGraph], weights: pd.Series, method: str
) -> pd.DataFrame:
    if method not in ("conditional", "full"):
        raise InputError(f"`method` must be 'conditional' or 'full', not {method!r}.")
    by_name: dict[str, list[tuple[str, Effect]]] = {}
    for model in weights.index:
        for effect in effects[model]:
            by_name.setdefault(effect.name, []).append((model, effect))
    rows = {}
    for name, found in by_name.items():
        if len({effect.references for _, effect in found}) > 1:
            raise InputError(f"The models measure '{name}' on different scales. Use one `reference` and `family`.")
        draws = [effect.draws for _, effect in found]
        shares = [weights[model] * effect.share for model, effect in found]
        total, identified = sum(shares), all(_is_identified(dags[model], effect) for model, effect in found)
        if method == "full":
            draws, shares = [*draws, np.zeros(1)], [*shares, max(1 - total, 0.0)]
        rows[name] = *_describe_mixture(draws, shares), total, identified
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="edge"), _COLUMNS)
    return table.sort_values("weight", ascending=False, kind="stable")


def _is_identified(graph: nx.DiGraph, effect: Effect) -> bool:
    """Traits that act on each other do so from their pasts, which have no causes."""
    outcome = effect.outcome.name
    if any(graph.nodes.get(name, {}).get("latent") for name in (outcome, *effect.causes)):
        return False
    causes = [cause for cause in effect.causes if graph.has_edge(cause, outcome)]
    return all(advice(graph, cause, outcome, effect="direct").identified for cause in causes)


def _describe_mixture(draws: Sequence[np.ndarray], shares: Sequence[float]) -> tuple[float, ...]:
    if not sum(shares) > 0:
        return (np.nan,) * 4
    values = np.concatenate(draws)
    weights = np.concatenate([np.full(len(own), share / len(own)) for own, share in zip(draws, shares, strict=True)])
    weights /= weights.sum()
    mean = weights @ values
    low, high = np.quantile(values, [0.025, 0.975], weights=weights, method="inverted_cdf")
    return mean, np.sqrt(weights @ (values - mean) ** 2), low, high
