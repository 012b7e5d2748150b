"""Short ways to fit one discrete trait, and Darwin's scenario."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from phylocause.data.study import Study
from phylocause.graphs.files import Savable
from phylocause.graphs.tree import Tree
from phylocause.model import Model
from phylocause.models.classical.darwin import darwin_table
from phylocause.models.classical.mk import MkMaximum
from phylocause.models.classical.pooled import PooledMk, over_trees
from phylocause.models.markov.spec import markov_graph, specify_markov

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from phylocause.markov.fit import MarkovFit


def mk(
    study: Study,
    column: str,
    *,
    rates: Any = None,
    rate_classes: int = 1,
    root: Any = "equal",
    events: bool = False,
    priors: Mapping[str, Any] | None = None,
    **sampling: Any,
) -> "MarkovFit":
    """Fit a Markov model of one discrete trait.

    Args:
        rates: "equal", "symmetric", "all_different", "by_target" (a rate for each state that is entered), "ordered" or
            "irreversible"; arrows such as "a -> b; b <-> c"; or a DataFrame of [from, to] in which equal numbers share
            a rate and 0 forbids a change. By default all different for up to three states, and by target beyond.
        rate_classes: Hidden classes, each with rates of its own, between which lineages move (Beaulieu et al. 2013).
        root: "equal", "stationary", "fitzjohn", a state, or a weight for each state.
        events: Allow one singular event, which redraws the state and gives its clade rates of its own.
        priors: PyMC distributions in the tree's time units, for "rate" or for one, as in "rate[diet: a -> b]".
        sampling: The keywords of `Model.fit`.

    Example:
        >>> import phylocause as pc
        >>> fit = pc.mk(pc.example("bonyfish"), "paternal_care", seed=1)
        >>> fit.converged, fit.rates().index.tolist()
        (True, ['paternal_care: male -> none', 'paternal_care: none -> male'])
    """
    graph = markov_graph(study, [column], rates=rates, rate_classes=rate_classes, root=root, events=events)
    return Model(graph, study, priors=priors).fit(**sampling)


class MkFit(MkMaximum):
    """The result of `pc.mk_ml`."""

    def plot(self, kind: str = "tree") -> "Figure":
        """A figure: "tree" (ancestral pies) or "rates"."""
        from matplotlib import pyplot

        from phylocause.plots.style import choose_plot

        return choose_plot({"tree": self._tree_figure, "rates": self._rates_figure}, kind)(pyplot.figure)

    def _tree_figure(self, new: Any) -> "Figure":
        from phylocause.markov.figures import trees_figure

        spec = self.spec
        probabilities = spec.space.by_level(0, spec.space.marginals(self._matrix))
        return trees_figure(spec, [probabilities], np.zeros(spec.layout.n_nodes), [], new)

    def _rates_figure(self, new: Any) -> "Figure":
        from phylocause.markov.figures import rates_figure

        status = self.rates()["status"].to_numpy()
        rates = np.where(status == "at zero", 0.0, np.maximum(self.peak / self.spec.layout.height, 1e-300))
        rates[status == "unbounded"] = np.inf
        return rates_figure(self.spec, rates, status != "not informed", [], new)


@over_trees(PooledMk)
def mk_ml(study: Study, column: str, *, rates: Any = None, rate_classes: int = 1, root: Any = "equal") -> MkFit:
    """The same model as `pc.mk`, by maximum likelihood from several starts.

    Example:
        >>> import phylocause as pc
        >>> fit = pc.mk_ml(pc.example("bonyfish"), "paternal_care", rates="equal")
        >>> round(fit.log_lik, 2)
        -33.65
    """
    graph = markov_graph(study, [column], rates=rates, rate_classes=rate_classes, root=root, events=False)
    spec = specify_markov(graph, study)
    return MkFit.of(spec, [mk_ml(study, column, rates=rates, root=root)] if rate_classes != 1 else [])


@dataclass(frozen=True, eq=False)
class DarwinsScenario(Savable):
    """`table` has a row for each clade: its `stem` t, the tree's `total_length` T, the `predicted` ln T - ln t, and the
    fitted `log_ratio` of the dependent model's likelihood to the independent one's."""

    table: pd.DataFrame

    def plot(self) -> "Figure":
        from matplotlib import pyplot

        from phylocause.markov.figures import darwin_figure

        return darwin_figure(self.table, pyplot.figure)


def darwins_scenario(trees: Tree | Iterable[Tree], clade: str | Iterable[str] | None = None) -> DarwinsScenario:
    """What Pagel's likelihood ratio would be if two traits each arose once, on one stem (Uyeda et al. 2018, figure 6).

    As in that figure, the root has neither trait, neither is lost, and under dependence one's gain brings the other's
    very fast. The ratio then depends only on the tree, and grows as unrelated species are added.

    Args:
        trees: One tree or several.
        clade: Tips that span the clade. By default each clade in turn, up to 100 for each tree.
    """
    return DarwinsScenario(darwin_table(trees, clade))
