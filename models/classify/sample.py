"""What every classifier learns from, and what every trained one can do."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from phylocause.graphs.tree import Tree

UNLABELLED = -1
# In place of a row: a species that branches from the root, and so has no close relative.
STRANGER = -1


class Measures(NamedTuple):
    """By species, in the user's units after any transform."""

    values: np.ndarray  # [species, feature]; NaN where missing
    covariates: np.ndarray  # [species, covariate]
    errors: np.ndarray | None = None  # [species, feature, feature]: the covariance of each mean's error

    def take(self, rows: np.ndarray) -> "Measures":
        return Measures(self.values[rows], self.covariates[rows], None if self.errors is None else self.errors[rows])

    @property
    def columns(self) -> np.ndarray:
        """Features and covariates side by side, for methods that do not tell them apart."""
        return np.hstack([self.values, self.covariates])


@dataclass(frozen=True, eq=False)
class Sample:
    names: np.ndarray
    classes: tuple[str, ...]
    label: np.ndarray  # each species' class, or UNLABELLED
    measures: Measures
    features: tuple[str, ...]
    covariates: tuple[str, ...] = ()
    trees: tuple[Tree, ...] = ()  # they may have further tips

    @property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero(self.label != UNLABELLED)

    @property
    def unlabelled(self) -> np.ndarray:
        return np.flatnonzero(self.label == UNLABELLED)

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.label[self.labelled], minlength=len(self.classes))

    def take(self, rows: np.ndarray) -> Self:
        return dataclasses.replace(
            self, names=self.names[rows], label=self.label[rows], measures=self.measures.take(rows)
        )

    def hiding(self, rows: np.ndarray) -> Self:
        label = self.label.copy()
        label[rows] = UNLABELLED
        return dataclasses.replace(self, label=label)

    def with_features(self, chosen: list[int]) -> Self:
        values, covariates, errors = self.measures
        measures = Measures(values[:, chosen], covariates, None if errors is None else errors[:, chosen][:, :, chosen])
        return dataclasses.replace(self, measures=measures, features=tuple(self.features[j] for j in chosen))


class Trained(Protocol):
    """Probabilities are arrays of [species, class], averaged over any trees."""

    @property
    def sample(self) -> Sample: ...

    def predict(self, rows: np.ndarray, measures: Measures | None = None) -> np.ndarray:
        """For these rows, each with its own measures or with new ones."""

    def held_out(self, cores: int | None = 1) -> np.ndarray:
        """For each labelled species, without its own label."""

    def retrained(self, sample: Sample, seed: int) -> "Trained":
        """The same method on other data."""

    def resampled(self, counts: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """[tree, species, class] when each row counts so many times. Without `rng`, as the jackknife needs it."""
