"""The quantities that get a verdict."""

from dataclasses import dataclass

import numpy as np

from phylocause.models.causal.draws import Draws
from phylocause.models.causal.nodes import Node


@dataclass(frozen=True, eq=False)
class Estimand:
    """One slope of a node, or a difference between two."""

    name: str
    node: Node
    weights: np.ndarray  # by slope

    def standardized(self, draws: Draws) -> np.ndarray:
        slopes = [(slope, weight) for slope, weight in zip(self.node.slopes, self.weights, strict=True) if weight]
        return np.sum([weight * draws.values[slope.key].ravel() for slope, weight in slopes], axis=0)

    @property
    def unit(self) -> float:
        return self.node.slopes[int(np.argmax(self.weights))].unit

    def excludes_zero(self, draws: Draws, widening: float = 1.0) -> bool:
        """Whether the 95% interval does, once stretched about the mean."""
        values = self.standardized(draws)
        low, high = np.quantile(values + (widening - 1) * (values - values.mean()), [0.025, 0.975])
        return bool(low > 0 or high < 0)

    def direction(self, gram: np.ndarray) -> np.ndarray:
        """The mix of the intercept and the predictors whose product with the response is the GLS estimate."""
        return np.linalg.lstsq(gram[:-1, :-1], np.append(0.0, self.weights))[0]
