"""The posterior on one tree, or on none. Each species is classified alone, given the labelled ones."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phylocause.graphs.tree import Tree
from phylocause.models.classify.sample import Measures, Sample
from phylocause.models.classify.sampler.chains import Draws
from phylocause.models.classify.sampler.features import Features, Predictor
from phylocause.models.classify.sampler.kin import Related, Unrelated
from phylocause.models.classify.sampler.labels import InheritedLabels, Labels
from phylocause.models.classify.spec import Options
from phylocause.models.classify.tempering import Said


def halves(sample: Sample, options: Options, tree: Tree | None) -> tuple[Features, Labels]:
    """Scales come from the labelled species' tree, so that no unlabelled species changes them."""
    if tree is None:
        features = Features(dataclasses.replace(sample, trees=()), options, Unrelated())
        return features, Labels(sample.label, len(sample.classes), options)
    names, known = list(sample.names), tree.prune(sample.names[sample.labelled])
    whole = tree.prune(names)
    labels = InheritedLabels(sample.label, len(sample.classes), options, whole, names, known.total_length)
    return Features(sample, options, Related(whole, names, known.height)), labels


def training_rows(sample: Sample) -> np.ndarray:
    """The labelled rows by name, so that the order of tips and rows changes no draw."""
    return sample.labelled[np.argsort(sample.names[sample.labelled], kind="stable")]


@dataclass(frozen=True, eq=False)
class Expert:
    sample: Sample
    features: Features
    labels: Labels
    draws: Draws

    @cached_property
    def _latent_cells(self) -> tuple[np.ndarray, np.ndarray]:
        training = training_rows(self.sample)
        rows, columns = np.nonzero(self.features.is_latent[training])
        return training[rows], columns

    def _predictor(self, draw: int, counts: np.ndarray | None = None) -> Predictor:
        values = self.features.start_values
        if self.draws.latent.size:
            values = values.copy()
            values[self._latent_cells] = self.draws.latent[draw]
        return Predictor(self.features, self.draws.feature_points[draw], values, counts)

    def _predictors(self) -> Iterator[Predictor]:
        return map(self._predictor, range(len(self.draws.feature_points)))

    def say(self, rows: np.ndarray, measures: Measures, *, is_own: bool = False) -> tuple[Said, np.ndarray]:
        """Averaged over the posterior, and with each class's tail probability.

        With `is_own`, the measures are those that were trained on, and importance weights take them out of the scalars.
        """
        scaled, at = self.features.standardised(measures), (np.arange(len(rows)), self.sample.label[rows])
        is_member = self.features.is_member[rows] & is_own
        traits, weight = np.full((len(rows), self.features.n_classes), -np.inf), np.full((len(rows), 1), -np.inf)
        tails = np.zeros(traits.shape)
        for predictor in self._predictors():
            densities, tail = predictor.predict(rows, scaled)
            own = np.where(is_member, -densities[at], 0.0)[:, None]
            traits, weight = np.logaddexp(traits, densities + own), np.logaddexp(weight, own)
            tails += tail / len(self.draws.feature_points)
        return Said(traits - weight, self.labels.averaged(self.draws.label_points, rows)), tails

    def say_at_draws(self, rows: np.ndarray, measures: Measures, rng: np.random.Generator) -> Said:
        """At each draw of every parameter."""
        scaled = self.features.standardised(measures)
        traits = np.array([predictor.draw(rows, scaled, rng) for predictor in self._predictors()])
        return Said(traits, self.labels.chances(self.draws.label_points, rows))

    def say_resampled(self, rows: np.ndarray, counts: np.ndarray, rng: np.random.Generator | None) -> Said:
        """At one posterior draw of the scalars, or at the most central one."""
        points = self.draws.feature_points
        draw = int(rng.integers(len(points)) if rng else np.abs(points - np.median(points, 0)).sum(axis=1).argmin())
        traits = self._predictor(draw, counts).predict(rows, self.features.measures.take(rows))[0]
        return Said(traits, self.labels.chances(self.draws.label_points[draw][None], rows, counts > 0)[0])
