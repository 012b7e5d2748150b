"""What the results from a character matrix share."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from phylocause.graphs.errors import InputError, listing
from phylocause.result import Record, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class MatrixResult[R: Record](Result[R]):
    @property
    def model(self) -> Any:
        raise AttributeError("This result comes from a character matrix, so it has no causal graph or study.")

    def _plot(self, figures: Mapping[str, Callable[..., "Figure"]], kind: str) -> "Figure":
        from matplotlib import pyplot

        if kind not in figures:
            raise InputError(f"There is no plot '{kind}'. Choose from {listing(figures, 10)}.")
        return figures[kind](self, pyplot.figure)
