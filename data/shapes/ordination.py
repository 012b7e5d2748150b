"""Axes through shapes, and the specimens' scores on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from phylocause.data.shapes.splines import with_fixed_signs
from phylocause.graphs.errors import InputError
from phylocause.graphs.files import Savable

# Singular values this far below the largest are rounding, or what alignment left unconverged.
_NULL = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Ordination(Savable):
    """Principal components, or their phylogenetic relatives.

    Attributes:
        variances: Of each component, largest first.
        components: Unit vectors, as [component, point, axis] for shapes.
        scores: A row for each specimen or species.
        mean: The shape whose scores are zero.
    """

    method: str
    variances: np.ndarray
    components: np.ndarray
    scores: pd.DataFrame
    mean: np.ndarray

    @property
    def proportions(self) -> np.ndarray:
        return self.variances / self.variances.sum()

    def transform(self, aligned: Any) -> np.ndarray:
        """The scores of other specimens, once they are aligned to the same consensus."""
        return np.tensordot(np.asarray(aligned) - self.mean, self.components, ([*range(-self.mean.ndim, 0)],) * 2)

    def shape_at(self, *scores: float) -> np.ndarray:
        """The shape with these scores on the first components, and zero on the rest."""
        if len(scores) > len(self.components):
            raise InputError(f"There are {len(self.components)} components, so give at most that many scores.")
        return self.mean + np.tensordot(scores, self.components[: len(scores)], 1)

    def __repr__(self) -> str:
        shares = ", ".join(f"{share:.1%}" for share in self.proportions[:5])
        return f"{self.method} of {len(self.scores):,} rows: {len(self.variances)} components, the first with {shares}"


def principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The singular values that are not null, and their right vectors as rows."""
    if len(rows) > rows.shape[1]:
        squares, vectors = np.linalg.eigh(rows.T @ rows)
        values, axes = np.sqrt(squares[::-1].clip(0)), vectors.T[::-1]
    else:
        _, values, axes = np.linalg.svd(rows, full_matrices=False)
    count = np.count_nonzero(values > max(_NULL * values[0], 1e-13))
    return values[:count], with_fixed_signs(axes[:count])


def ordination(
    method: str, variances: np.ndarray, axes: np.ndarray, values: np.ndarray, mean: np.ndarray, index: pd.Index
) -> Ordination:
    scores = (values - mean).reshape(len(values), -1) @ axes.T
    frame = pd.DataFrame(scores, index, [f"PC{number + 1}" for number in range(len(axes))])
    return Ordination(method, variances, axes.reshape(len(axes), *mean.shape), frame, mean)


def pca(values: np.ndarray, index: pd.Index) -> Ordination:
    mean = values.mean(axis=0)
    singular, axes = principal_axes((values - mean).reshape(len(values), -1))
    return ordination("PCA", singular**2 / max(len(values) - 1, 1), axes, values, mean, index)
