"""Comparing the clusters of several analyses, on the taxa that they share."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import networkx as nx
import pandas as pd

from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.files import Savable
from phylocause.graphs.tree import plain_name


def as_labels(partition: Any) -> pd.Series:
    """From `Clusters`, or a mapping or Series from taxon to cluster."""
    labels = getattr(partition, "labels", partition) if not isinstance(partition, pd.Series) else partition
    if not isinstance(labels, Mapping | pd.Series):
        raise InputError("A partition is the result of cluster_taxa, or a mapping from each taxon to its cluster.")
    series = pd.Series(labels).dropna().rename(str)
    if not all(map(pd.api.types.is_scalar, series)):
        raise InputError("A partition gives each taxon one cluster, as in {'Mei': 1, 'Khaan': 2}.")
    if (is_repeated := series.index.map(_key).duplicated()).any():
        raise InputError(f"The partition lists {listing(series.index[is_repeated])} more than once.")
    return series


def _key(taxon: str) -> str:
    return plain_name(taxon).casefold()


@dataclass(frozen=True, eq=False)
class Agreement(Savable):
    """Of two partitions.

    Attributes:
        adjusted_rand: 1 if they are the same, and 0 on average by chance (Hubert & Arabie 1985).
        rand: The share of pairs that both join or both part.
        matched: The largest share of taxa in the same cluster, when clusters are paired one to one.
        table: Taxa counted by their cluster in each.
        left_out: The taxa that only one has.
    """

    adjusted_rand: float
    rand: float
    matched: float
    n_taxa: int
    table: pd.DataFrame
    left_out: list[str]

    def __repr__(self) -> str:
        return (
            f"On the {self.n_taxa:,} taxa that both have ({len(self.left_out):,} left out), {self.matched:.1%} are in "
            f"matching clusters. Rand index {self.rand:.3f}; adjusted for chance {self.adjusted_rand:.3f}."
        )


def partition_agreement(first: Any, second: Any) -> Agreement:
    """How far two results of `pc.cluster_taxa`, or mappings from taxon to cluster, agree."""
    from scipy.optimize import linear_sum_assignment
    from sklearn.metrics import adjusted_rand_score, rand_score

    given = as_labels(first), as_labels(second)
    a, b = given[0].rename(_key).align(given[1].rename(_key), join="inner")
    if len(a) < 2:
        names = (listing(labels.index, 3) for labels in given)
        raise InputError("The partitions share fewer than two taxa: one has {}, and the other {}.".format(*names))
    table, codes = pd.crosstab(a.rename("first"), b.rename("second")), (pd.factorize(a)[0], pd.factorize(b)[0])
    matched = table.to_numpy()[linear_sum_assignment(table, maximize=True)].sum() / len(a)
    left_out = [taxon for labels in given for taxon in labels.index if _key(taxon) not in a.index]
    return Agreement(adjusted_rand_score(*codes), rand_score(*codes), float(matched), len(a), table, left_out)


def cluster_network(partitions: Mapping[str, Any] | Iterable[Any]) -> nx.Graph:
    """Join the taxa that share a cluster in any of several partitions, which may be named by a mapping.

    An edge has `together` and `compared`, the numbers of partitions that join and that hold both taxa; `weight`, their
    ratio; and `partitions`, the names of those that join them. A node has `compared`.
    """
    if not isinstance(partitions, Iterable):
        raise InputError("A network needs several partitions, in a list or named in a mapping.")
    named = partitions.items() if isinstance(partitions, Mapping) else enumerate(partitions, 1)
    spelling: dict[str, str] = {}
    holding, joining = defaultdict(set), defaultdict(list)
    for name, partition in named:
        labels = as_labels(partition).rename(lambda taxon: spelling.setdefault(_key(taxon), taxon))
        for taxon in labels.index:
            holding[taxon].add(name)
        for members in labels.groupby(labels, sort=False).groups.values():
            for pair in itertools.combinations(sorted(members), 2):
                joining[pair].append(str(name))
    graph = nx.Graph()
    graph.add_nodes_from((taxon, {"compared": len(names)}) for taxon, names in holding.items())
    for (a, b), names in joining.items():
        both = len(holding[a] & holding[b])
        graph.add_edge(a, b, together=len(names), compared=both, weight=len(names) / both, partitions="; ".join(names))
    return graph
