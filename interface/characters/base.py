"""What the results from a character matrix share."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from phylocause.result import Record, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class MatrixResult[R: Record](Result[R]):
    @property
    def model(self) -> Any:
        raise AttributeError("This result comes from a character matrix, so it has no causal graph or study.")

    def _plot(self, figures: Mapping[str, Callable[..., "Figure"]], kind: str) -> "Figure":
        from matplotlib import pyplot

        from phylocause.plots.style import choose_plot

        return choose_plot(figures, kind)(self, pyplot.figure)
