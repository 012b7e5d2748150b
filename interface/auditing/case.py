"""The classifier under audit, and what several checks share."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phylocause.classify.calls import class_table, likeliest
from phylocause.classify.validation import CrossValidation, cross_validate
from phylocause.data.study import Study
from phylocause.graphs.errors import InputError, listing
from phylocause.graphs.tree import ULTRAMETRIC_TOLERANCE
from phylocause.inference.settings import Progress, Settings
from phylocause.models.checks.classifying.bootstrap import Bootstrap, bootstrap
from phylocause.models.checks.classifying.regression import Regressions, whitened_features
from phylocause.models.checks.classifying.separation import first_discriminant
from phylocause.models.classify.baselines import Flexible
from phylocause.models.classify.posterior import Bayesian
from phylocause.models.classify.sample import Sample, Trained

# What a check gives: its sentences, its table, its method, and its figure.
type Finding = tuple[list[str], pd.DataFrame, str, Callable[..., Any]]

LEVEL = 0.05
MOST_FEATURES = 12


class Skipped(Exception):
    """A check cannot run, for the reason given."""


def is_significant(p_values: pd.Series) -> pd.Series:
    """At `LEVEL` for the whole table, by Bonferroni's rule."""
    return p_values * p_values.count() < LEVEL


@dataclass(frozen=True, eq=False)
class Case:
    fit: Any
    settings: Settings
    cores: int | None
    progress: Progress
    resamples: int
    accuracy: float
    error: float | Mapping[str, float] | None
    group: str | None
    drop: Mapping[str, Any] | None
    confounders: Sequence[str]

    @property
    def study(self) -> Study:
        return self.fit.study

    @property
    def trained(self) -> Trained:
        return self.fit._trained

    @property
    def sample(self) -> Sample:
        return self.trained.sample

    @property
    def is_bayesian(self) -> bool:
        return isinstance(self.trained, Bayesian)

    @property
    def shares_covariance(self) -> bool:
        trained = self.fit._trained
        return not (trained.options.by_class if self.is_bayesian else getattr(trained, "is_quadratic", False))

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for each, so that no check depends on which others ran."""
        return np.random.default_rng([self.settings.seed, *purpose.encode()])

    @cached_property
    def held_out(self) -> CrossValidation:
        return cross_validate(self.fit, seed=self.settings.seed)

    @cached_property
    def _calls(self) -> pd.DataFrame:
        rows = self.sample.unlabelled
        table = class_table(self.trained.predict(rows), self.sample.names[rows], self.sample)
        return likeliest(table).assign(row=rows, code=table.to_numpy().argmax(axis=1)).dropna()

    @property
    def calls(self) -> pd.DataFrame:
        if not len(self._calls):
            raise Skipped("No species is unlabelled.")
        return self._calls

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return bootstrap(self.trained, self.resamples, self.rng("bootstrap"), self.cores, self.progress)

    @cached_property
    def complete_rows(self) -> np.ndarray:
        rows = self.sample.labelled
        return rows[~np.isnan(self.sample.measures.columns[rows]).any(axis=1)]

    @cached_property
    def known(self) -> Sample:
        """The labelled species with no missing value."""
        known = self.sample.take(self.complete_rows)
        if known.counts.min() < 2 or len(known.names) - len(known.classes) < known.measures.columns.shape[1] + 3:
            raise Skipped("Too few labelled species have every feature, for so many features and classes.")
        return known

    @cached_property
    def regressions(self) -> Regressions:
        return Regressions(self.known)

    @cached_property
    def corrected(self) -> np.ndarray:
        """The known species' features, corrected for phylogeny."""
        regressions = self.regressions
        return whitened_features(self.trained) if isinstance(self.trained, Flexible) else regressions.less_relatives()

    @cached_property
    def points(self) -> np.ndarray:
        """The known species' features as the method sees them, which it takes to be normal within each class."""
        if self.known.trees and (self.is_bayesian or isinstance(self.trained, Flexible)):
            return self.corrected
        return self.regressions.less_covariates()

    @cached_property
    def discriminant(self) -> dict[str, np.ndarray]:
        """The first axis, by class, for those of five species or more."""
        label = self.known.label
        if isinstance(self.trained, Flexible):
            values = self.trained.solved[0].variates[0, self.sample.label[self.trained.is_complete] >= 0, 0]
        else:
            values = first_discriminant(self.points, label)
        by_class = {name: values[label == k] for k, name in enumerate(self.known.classes)}
        by_class = {name: own for name, own in by_class.items() if len(own) >= 5 and np.ptp(own) > 1e-9}
        if not by_class:
            raise Skipped("No class has five species that differ, so none shows its distribution.")
        return by_class

    def assumed_sd(self, name: str) -> float:
        groups = list(self.discriminant.values()) if self.shares_covariance else [self.discriminant[name]]
        return float(np.sqrt(sum(len(own) * own.var() for own in groups) / sum(len(own) - 1 for own in groups)))

    @cached_property
    def marked(self) -> tuple[str, np.ndarray] | None:
        """A group that may bias the sample: its name, and by species 1 or 0, or NaN where that is unknown."""
        if self.group is not None:
            levels, allowed = self.study.states(self.group)
            if len(levels) != 2:
                raise InputError(f"`group` needs a column of two values, and '{self.group}' has {listing(levels)}.")
            return f"{self.group} = {levels[1]}", np.where(allowed.sum(axis=1) == 1, allowed[:, 1], np.nan)
        if not self.sample.trees:
            return None
        tree = self.sample.trees[0]
        is_extinct = tree.depth[tree.tip_nodes] < tree.height * (1 - ULTRAMETRIC_TOLERANCE / 10)
        is_mixed = not tree.is_ultrametric and np.ptp(1 * is_extinct[self.sample.labelled])
        return ("extinct", 1.0 * is_extinct) if is_mixed else None

    @cached_property
    def genera(self) -> pd.DataFrame:
        """Each genus, taken as the first word of a name, by class."""
        rows = self.sample.labelled
        genus = [re.split(r"[\s_.]", name.strip(" _."))[0] for name in self.sample.names[rows]]
        frame = pd.DataFrame(
            {"class": np.array(self.sample.classes)[self.sample.label[rows]], "genus": genus, "row": rows}
        )
        table = frame.groupby(["class", "genus"])["row"].agg(species="size", rows=list)
        table["share"] = table["species"] / table.groupby("class")["species"].transform("sum")
        table = table.sort_values(["species", "share"], ascending=False, kind="stable")
        return table.assign(flagged=(table["species"] >= 4) & (table["share"] >= 0.1) & (len(set(genus)) > 1))
