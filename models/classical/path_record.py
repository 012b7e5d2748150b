"""The result of a path analysis."""

import math
from dataclasses import dataclass

import networkx as nx
import pandas as pd
from scipy.special import ndtri, softmax

from phylocause.graphs.errors import InputError, listing, suggestion
from phylocause.graphs.files import Savable
from phylocause.graphs.text import as_printed
from phylocause.models.classical.pgls import PGLS

PATH_COLUMNS = ["estimate", "se", "low", "high"]


@dataclass(frozen=True, eq=False, repr=False)
class PathAnalysis(Savable):
    """Causal graphs, compared on the same species.

    Attributes:
        table: By graph, best first: `k` claims, `q` parameters, Fisher's `C`, its `p_value` (small rejects the graph),
            `CICc`, `delta` and `weight`.
        tests: Each claim: the t-test of `tested` in the regression of `response` on it and on `given`.
        paths: By graph and arrow, the coefficient in SDs, with its `se` and 95% interval.
        equivalent: The groups of graphs that are Markov equivalent.
        regressions: Every distinct fit, by response and predictors.
    """

    table: pd.DataFrame
    tests: pd.DataFrame
    paths: pd.DataFrame
    equivalent: tuple[tuple[str, ...], ...]
    dags: dict[str, nx.DiGraph]
    regressions: dict[tuple[str, frozenset[str]], PGLS]
    n_species: int
    notes: tuple[str, ...]

    @property
    def best(self) -> str:
        return self.table.index[0]

    def coefficients(self, graph: str | None = None) -> pd.DataFrame:
        """The path coefficients of one graph, by default the best."""
        name = self.best if graph is None else str(graph)
        if name not in self.dags:
            raise InputError(
                f"There is no graph '{name}'.{suggestion(name, self.dags)} Choose from {listing(self.dags)}."
            )
        return self.paths[self.paths.index.get_level_values("graph") == name].droplevel("graph")

    def averaged(self, *, within: float = 2.0, method: str = "conditional") -> pd.DataFrame:
        """Path coefficients, averaged by weight over the graphs whose CICc is `within` so much of the best.

        "conditional" averages over the graphs that have the arrow, and "full" counts it as zero in the others. `se`
        includes the spread between graphs, and `weight` is the share of the graphs that have the arrow.
        """
        if method not in ("conditional", "full") or not within >= 0:
            raise InputError("`method` must be 'conditional' or 'full', and `within` must be at least zero.")
        delta = self.table.loc[self.table["delta"] <= within, "delta"]
        chosen = self.paths[self.paths.index.get_level_values("graph").isin(delta.index)]
        rows = {}
        for arrow, own in chosen.groupby(level="arrow", sort=False):
            own = own.droplevel("arrow")
            share = softmax(-delta.to_numpy() / 2)[delta.index.isin(own.index)].sum()
            own = own.reindex(delta.index, fill_value=0.0) if method == "full" else own
            weights = softmax(-delta[own.index].to_numpy() / 2)
            mean = weights @ own["estimate"]
            se = math.sqrt(weights @ (own["se"] ** 2 + (own["estimate"] - mean) ** 2))
            rows[arrow] = mean, se, mean - ndtri(0.975) * se, mean + ndtri(0.975) * se, share
        return pd.DataFrame(list(rows.values()), pd.Index(rows, name="arrow"), [*PATH_COLUMNS, "weight"])

    summary = as_printed

    def __repr__(self) -> str:
        lines = [f"Path analysis in {self.n_species} species", self.table.to_string(float_format="{:.4g}".format)]
        if self.table["p_value"].iloc[0] < 0.05:
            lines.append(
                f"The data reject even the best graph, '{self.best}'. Its weight says only that others are worse."
            )
        lines += [
            f"{listing(group, 12)} are Markov equivalent: they make the same claims, so the data cannot choose among "
            "them. Any difference in CICc comes from how the claims are tested."
            for group in self.equivalent
        ]
        if untested := self.table.index[self.table["k"] == 0].tolist():
            lines.append(f"No data could reject {listing(untested)}, in which every pair is joined.")
        return "\n".join([*lines, *self.notes])
