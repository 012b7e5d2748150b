"""The result of testing clusters against one tree."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from phylocause.characters import sentences
from phylocause.graphs.files import Savable
from phylocause.graphs.text import Text
from phylocause.graphs.tree import Tree
from phylocause.models.characters.pipeline import Clustering

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from phylocause.models.characters.null import Null

LEVEL = 0.05


def _p_value(observed: float, simulated: np.ndarray) -> float:
    """The data count as one more draw, so it is never zero."""
    return (1 + int((simulated >= observed - 1e-12).sum())) / (1 + len(simulated))


class ClusterTest(Savable):
    """The data beside matrices that were simulated along one tree and put through the same pipeline.

    The statistic is the widest mean silhouette at any k, so choosing k from the data cannot inflate it.
    """

    def __init__(self, record: Clustering, null: "Null", seed: int) -> None:
        self._record, self._null, self.seed = record, null, seed

    @property
    def p_value(self) -> float:
        return _p_value(self._record.widths.max(), self._null.widths.max(axis=1))

    @property
    def verdict(self) -> str:
        return "more clustered than this tree" if self.p_value <= LEVEL else "consistent with one tree"

    @property
    def tree(self) -> Tree:
        """The tree of the simulations, with lengths in expected changes for each character."""
        return self._null.tree

    @property
    def simulations(self) -> pd.DataFrame:
        """Each simulation's statistics, and the smallest p-value that the paper's test gives its clusters."""
        null = self._null
        columns = {"silhouette": null.widths.max(axis=1), "hopkins": null.hopkins, "p_not_valid": null.paper_p}
        return pd.DataFrame(columns).rename_axis("simulation")

    @property
    def paper_false_alarms(self) -> float:
        """The share of the simulations in which the paper's test calls some cluster significant."""
        return float((self._null.paper_p <= LEVEL).mean())

    @property
    def table(self) -> pd.DataFrame:
        """Each statistic, with its mean and 95% range in the simulations. The verdict rests on the first alone."""
        rows, simulations = {}, self.simulations
        for name, observed in {"silhouette": self._record.widths.max(), "hopkins": self._record.hopkins.mean()}.items():
            own = simulations[name].to_numpy()
            rows[name] = observed, own.mean(), *np.quantile(own, [0.025, 0.975]), _p_value(observed, own)
        return pd.DataFrame(rows, ["observed", "mean", "low", "high", "p_value"]).T.rename_axis("statistic")

    def summary(self) -> str:
        return Text("\n\n".join([" ".join(sentences.verdict(self)), *sentences.about_test(self)]))

    def __repr__(self) -> str:
        return self.summary()

    def plot(self) -> "Figure":
        from matplotlib import pyplot

        from phylocause.characters.figures import null_figure

        return null_figure(self, pyplot.figure)

    def _to_dict(self) -> dict[str, Any]:
        return {"seed": self.seed, "null": vars(self._null) | {"tree": self.tree.to_dict()}}

    @classmethod
    def _from_dict(cls, record: Clustering, saved: Mapping[str, Any]) -> Self:
        from phylocause.models.characters.null import Null

        fields: dict[str, Any] = {name: np.array(saved["null"][name]) for name in ("widths", "hopkins", "paper_p")}
        fields["tree"] = Tree.from_dict(saved["null"]["tree"])
        return cls(record, Null(**saved["null"] | fields), saved["seed"])
