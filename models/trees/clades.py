"""The same branch in different topologies."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from phylocause.graphs.clade import Clade
from phylocause.models.trees.rules import stacked


class CladeKeys:
    """A set of species is the sum of a random 64-bit code for each, which keeps a ladder's clades linear in time."""

    def __init__(self, species: Sequence[str]) -> None:
        self._codes = pd.Series(np.random.default_rng(0).integers(2**64, size=len(species), dtype=np.uint64), species)

    def of(self, clades: Sequence[Clade]) -> np.ndarray:
        """For clades of one tree."""
        if not len(clades):
            return np.zeros(0, np.uint64)
        sums = np.append(np.uint64(0), np.cumsum(self._codes[list(clades[0].span[0])].to_numpy()))
        start, stop = np.array([clade.span[1:] for clade in clades]).T
        return sums[stop] - sums[start]

    def either_side(self, keys: np.ndarray) -> np.ndarray:
        """One key for a set of species and for all the others."""
        return np.minimum(keys, self._codes.to_numpy().sum() - keys)


def _keyed(tables: Mapping[int, pd.DataFrame], keys: CladeKeys) -> pd.DataFrame:
    return stacked({tree: own.assign(side=keys.of(own["clade"].tolist())) for tree, own in tables.items()})


def pooled_events(tables: Mapping[int, pd.DataFrame], keys: CladeKeys, *, joins_root: bool) -> pd.DataFrame:
    """A row for each branch of any tree. A tree without the branch gives it no probability.

    Where the two branches at the root are one row, that row stands for either side. So a branch is then known by how it
    parts the species, and is named for the side that most trees name; a jump in the other side has the opposite sign.
    """
    rows = _keyed(tables, keys).reset_index(drop=True)
    rows["key"] = keys.either_side(rows["side"].to_numpy()) if joins_root else rows["side"]
    votes = rows.groupby("side")["side"].transform("size")
    named = rows.loc[votes.groupby(rows["key"], sort=False).idxmax()].set_index("key")
    sign = np.where(rows["side"].to_numpy() == named["side"].reindex(rows["key"]).to_numpy(), 1, -1)

    def total(values: pd.Series) -> pd.Series:
        return values.groupby(rows["key"], sort=False).sum()

    probability, support = total(rows["probability"]) / len(tables), rows["key"].value_counts() / len(tables)
    pooled = named[["clade"]].assign(probability=probability, n_species=named["n_species"], support=support)
    pooled["probability_if_present"] = probability / support
    if "prior" in rows:
        pooled["prior"] = total(rows["prior"]) / len(tables)
    # These are means given an event. The floor serves a branch that never had one.
    for name in (name for name in rows if name.startswith("jump[") or name == "position"):
        weight = (rows["probability"] + 1e-12) * rows[name].notna()
        pooled[name] = total(weight * rows[name] * (1 if name == "position" else sign)) / total(weight)
    return pooled.sort_values("probability", ascending=False, kind="stable").reset_index(drop=True)


def by_clade(tables: Mapping[int, pd.DataFrame], keys: CladeKeys) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Tables of ancestors, stacked with a key for each clade as the row; and by key, the clade and its `support`."""
    rows = _keyed(tables, keys).droplevel(1).set_index("side", append=True)
    clades = rows["clade"].droplevel("tree")
    support = clades.index.value_counts() / len(tables)
    return rows.drop(columns="clade"), clades[~clades.index.duplicated()].to_frame().assign(support=support)
