"""The trained Bayesian classifier: an expert for each tree, with equal weights, and one that ignores the tree."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from phylocause.inference.batch import run_all
from phylocause.inference.settings import Progress, Settings
from phylocause.models.classify.expert import Expert, halves, training_rows
from phylocause.models.classify.sample import Measures, Sample
from phylocause.models.classify.sampler.chains import Draws, sample_posterior
from phylocause.models.classify.spec import Options
from phylocause.models.classify.tempering import UNCORRECTED, Said, corrected, learn_correction, normalised

# Class means and covariances are integrated out, so these few draws fix a probability to about 0.005.
_N_KEPT, _FEWEST_KEPT = 400, 40
_SAMPLING, _INTERVALS = 0, 1
_QUICK_DRAWS, _MOST_REFIT_TREES = 100, 10


class Evidence(NamedTuple):
    """By species and class, after any axis of trees."""

    both: np.ndarray  # the product, corrected
    traits: np.ndarray  # with equal priors
    ancestry: np.ndarray
    product: np.ndarray
    typicality: np.ndarray  # the chance of a member lying at least as far out

    def pooled(self) -> "Evidence":
        return Evidence(*(own.mean(axis=0) for own in self))


@dataclass(frozen=True, eq=False)
class Bayesian:
    sample: Sample
    options: Options
    settings: Settings
    draws: Sequence[Draws]  # by tree, and then those of the hedge

    @cached_property
    def experts(self) -> list[Expert]:
        trees = [*self.sample.trees, None]
        return [
            Expert(self.sample, *halves(self.sample, self.options, tree), draws)
            for tree, draws in zip(trees, self.draws, strict=False)
        ]

    @property
    def n_trees(self) -> int:
        return max(len(self.sample.trees), 1)

    @property
    def _plain(self) -> Expert | None:
        return self.experts[-1] if len(self.draws) > self.n_trees else None

    def __getstate__(self) -> dict[str, object]:
        """Compiled code belongs to one process."""
        return {name: value for name, value in vars(self).items() if name != "experts"}

    def _say(self, rows: np.ndarray, measures: Measures, is_own: bool = False) -> tuple[Said, Said | None, np.ndarray]:
        said, tails = zip(*(expert.say(rows, measures, is_own=is_own) for expert in self.experts), strict=True)
        by_tree = Said(*map(np.array, zip(*said[: self.n_trees], strict=True)))
        return by_tree, said[-1] if self._plain else None, np.array(tails[: self.n_trees])

    @staticmethod
    def _evidence(main: Said, plain: Said | None, tails: np.ndarray, correction: np.ndarray) -> Evidence:
        return Evidence(
            corrected(main, plain, correction), normalised(main.traits), main.ancestry, main.product(), tails
        )

    @cached_property
    def _held_out(self) -> tuple[Evidence, np.ndarray]:
        rows, correction, without_each = self.sample.labelled, UNCORRECTED, UNCORRECTED
        main, plain, tails = self._say(rows, self.sample.measures.take(rows), is_own=True)
        if self.options.temper:
            # A class's last member cannot be predicted without itself, whatever the correction.
            label = self.sample.label[rows]
            told = [
                own and own._replace(traits=own.traits * (self.sample.counts[label, None] > 1)) for own in (main, plain)
            ]
            correction, without_each = learn_correction(told[0] or main, told[1], label)
        return self._evidence(main, plain, tails, without_each), correction

    @property
    def correction(self) -> np.ndarray:
        """The power on the evidence from traits, and the weight of the classifier without the tree."""
        return self._held_out[1] if self.options.temper else UNCORRECTED

    @property
    def held_out_evidence(self) -> Evidence:
        return self._held_out[0].pooled()

    def held_out(self, cores: int | None = 1) -> np.ndarray:
        return self.held_out_evidence.both

    def by_tree(self, rows: np.ndarray, measures: Measures | None = None) -> Evidence:
        return self._evidence(*self._say(rows, measures or self.sample.measures.take(rows)), self.correction)

    def evidence(self, rows: np.ndarray, measures: Measures | None = None) -> Evidence:
        return self.by_tree(rows, measures).pooled()

    def predict(self, rows: np.ndarray, measures: Measures | None = None) -> np.ndarray:
        return self.evidence(rows, measures).both

    def probability_draws(self, rows: np.ndarray, measures: Measures) -> np.ndarray:
        """[tree, draw, species, class]."""
        rngs = self.settings.generators(_INTERVALS, len(self.draws))
        said = [expert.say_at_draws(rows, measures, rng) for expert, rng in zip(self.experts, rngs, strict=True)]
        main = Said(*map(np.array, zip(*said[: self.n_trees], strict=True)))
        plain = Said(*(np.resize(own, main.traits.shape) for own in said[-1])) if self._plain else None
        return corrected(main, plain, self.correction)

    def thinned(self) -> "Bayesian":
        """With fewer draws and trees, for pictures."""
        step, each = -(-self.n_trees // _MOST_REFIT_TREES), []
        for draws in (*self.draws[: self.n_trees : step], *self.draws[self.n_trees :]):
            kept = slice(None, None, max(len(draws.latent) // (3 * _FEWEST_KEPT), 1))
            each.append(Draws({}, draws.feature_points[kept], draws.latent[kept], draws.label_points[kept]))
        fewer = Bayesian(
            dataclasses.replace(self.sample, trees=self.sample.trees[::step]), self.options, self.settings, each
        )
        vars(fewer)["_held_out"] = self._held_out
        return fewer

    def retrained(self, sample: Sample, seed: int) -> "Bayesian":
        """With few draws and trees, since only probabilities are wanted."""
        sample = dataclasses.replace(sample, trees=sample.trees[:: -(-self.n_trees // _MOST_REFIT_TREES)])
        return train_quickly(sample, self.options, seed)

    def resampled(self, counts: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """On one tree. Labelled species keep their held-out probabilities, since a repeat would vouch for itself."""
        tree, rows = int(rng.integers(self.n_trees)) if rng else 0, self.sample.unlabelled
        found = np.empty((1, len(counts), len(self.sample.classes)))
        found[0, self.sample.labelled] = self.held_out()
        if len(rows):
            plain = self._plain.say_resampled(rows, counts, rng) if self._plain else None
            found[0, rows] = corrected(self.experts[tree].say_resampled(rows, counts, rng), plain, self.correction)
        return found


def _sample_one(task: tuple[Sample, Options, Settings, int, bool, np.random.Generator]) -> Draws:
    sample, options, settings, n_kept, check, rng = task
    parts = halves(sample, options, sample.trees[0] if sample.trees else None)
    return sample_posterior(*parts, settings, n_kept, rng, check=check)


def train(
    sample: Sample, options: Options, settings: Settings, progress: Progress | None = None, *, check: bool = True
) -> Bayesian:
    known = sample.take(training_rows(sample))
    trees = [sample.trees[number : number + 1] for number in range(len(sample.trees) or 1)]
    n_kept = _N_KEPT if check else _QUICK_DRAWS
    jobs = [(own, settings, max(n_kept // len(trees), _FEWEST_KEPT), check) for own in trees]
    if sample.trees and options.temper:
        jobs.append(((), Settings(n_kept // 2, 2, 1, settings.seed), n_kept, False))
    tasks = [
        (dataclasses.replace(known, trees=own), options, *job, rng)
        for (own, *job), rng in zip(jobs, settings.generators(_SAMPLING, len(jobs)), strict=True)
    ]
    draws = run_all(_sample_one, tasks, cores=settings.cores, progress=progress, stage="Trees")  # type: ignore[arg-type]
    return Bayesian(sample, options, settings, draws)


def train_quickly(sample: Sample, options: Options, seed: int) -> Bayesian:
    return train(sample, options, Settings(_QUICK_DRAWS, 2, 1, seed), check=False)
