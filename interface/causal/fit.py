"""A fitted causal model."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from phylocause.causal import answers, saving, sentences
from phylocause.causal.assumptions import assumptions
from phylocause.graphs.errors import InputError
from phylocause.inference.settings import settings
from phylocause.models.causal.results import interventions, prediction
from phylocause.models.causal.results.record import CausalRecord
from phylocause.models.causal.simulation import simulate
from phylocause.models.markov.states import ancestor_table, tip_table
from phylocause.models.variables import Factor
from phylocause.report.page import Page
from phylocause.result import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Fit(Result[CausalRecord]):
    """The result of `Model.fit`. Wherever a method takes `events`, False gives the ordinary analysis."""

    kind = "causal"

    @cached_property
    def idata(self) -> xr.DataTree:
        return saving.inference_data(self._record.main, self.alarm)

    @cached_property
    def ordinary_idata(self) -> xr.DataTree:
        """The draws of the analysis without events."""
        return saving.inference_data(self._record.ordinary, self.alarm)

    @property
    def notes(self) -> list[str]:
        return assumptions(self._record.spec)

    def effects(self, events: bool = True) -> pd.DataFrame:
        """A row for each arrow.

        `mean`, `sd`, `low` and `high` (a 95% equal-tailed interval) are in the user's units, and `standardized` in SDs.
        `log_bf` is the natural log of the Bayes factor for the arrow, and `replicates` the number of independent
        changes that it rests on. The `verdict` draws on both analyses, so it is the same in both tables.
        """
        return self._flagged(self._record.effect_table(events))

    def contrasts(self, events: bool = True) -> pd.DataFrame:
        """The difference between each pair of levels of each factor, laid out as `effects` but for `log_bf`."""
        return self._flagged(self._record.contrast_table(events))

    def parameters(self, events: bool = True) -> pd.DataFrame:
        """Every parameter, with its diagnostics and `information_gain`: how far the data moved its prior, in nats."""
        return self._flagged(self._record.parameter_table(events))

    def events(self) -> pd.DataFrame:
        """A row for each branch, most probable first: its `clade`, its `probability`, and each trait's mean jump.

        The two branches at the root are one row, named for the smaller side, whose jump is relative to the other.
        """
        return self._flagged(self._record.event_table)

    def residuals(self, events: bool = True, *, standardized: bool = False) -> pd.DataFrame:
        """By species and trait: the measurement less its regression, or its z-score given all the other species."""
        return self._flagged(prediction.residual_table(self._record.analysis(events).draws, standardized=standardized))

    def predict(
        self, trait: str | None = None, data: pd.DataFrame | None = None, *, events: bool = True
    ) -> pd.DataFrame:
        """Each species' true value of a trait, with a 95% interval, on the scale of the graph. This fills the gaps.

        A discrete trait gets each level's probability, a count its expectation, and a binomial its chance of success.

        With `data`, a table of the trait's causes, it predicts those rows instead. A row indexed by a species of the
        study keeps that species' residual; any other is a new lineage from the root.
        """
        if isinstance(trait, pd.DataFrame):
            trait, data = data, trait
        draws, variable = self._record.analysis(events).draws, self._record.spec.variable(trait)
        if data is None and isinstance(variable, Factor):
            chances = prediction.level_probabilities(draws, variable, self._rng())
            return self._flagged(tip_table(draws.spec.layout, variable.levels, chances))
        if all(node.subject != variable.name for node in draws.spec.nodes):
            raise InputError(f"'{variable.name}' has no cause that acts at the tips, so new rows cannot predict it.")
        node = draws.spec.node(variable.name)
        if data is None:
            return self._flagged(prediction.predict_species(draws, node, self._rng()))
        return self._flagged(prediction.predict_new(draws, node, pd.DataFrame(data), self._rng()))

    def do(self, settings: Mapping[str, Any], outcome: str | None = None, *, events: bool = True) -> pd.DataFrame:
        """The mean of each outcome over the study's species, had some traits been set from outside.

        Args:
            settings: A value or a list of values for each trait, on the scale of the graph, as in `{"log(mass)": 2}`.
            outcome: By default, every trait that those cause. A discrete one gets each level's probability.
        """
        found = answers.ask(self._record, events, interventions.intervene, settings, outcome)
        return self._flagged(answers.intervention_table([found], settings))

    def mediation(
        self, cause: str, outcome: str | None = None, *, between: Sequence[Any] | None = None, events: bool = True
    ) -> pd.DataFrame:
        """The direct, indirect and total effects of a cause, on the outcome's own scale, averaged over species.

        They are for each unit of a continuous cause, from half an SD below each species' own value to half above; for
        each level of a factor against its reference; or for the change `between` two given values.
        """
        found = answers.ask(self._record, events, interventions.mediate, cause, outcome, between)
        return self._flagged(answers.mediation_table([found]))

    @property
    def log_evidence(self) -> float:
        """The log marginal likelihood of all the measured traits, in their own units. It is computed on first use."""
        return self._record.log_evidence.value

    @property
    def log_evidence_se(self) -> float:
        return self._record.log_evidence.error

    def ancestral_states(self, trait: str | None = None, *, events: bool = True) -> pd.DataFrame:
        """A trait at each split of the tree, from n1 (the root), with a 95% interval, its `age` and its `clade`.

        A discrete trait gets each level's probability.
        """
        draws, variable = self._record.analysis(events).draws, self._record.spec.variable(trait)
        prediction.require_ancestors(draws.spec, variable.name)
        if isinstance(variable, Factor):
            chances = prediction.level_probabilities(draws, variable, self._rng())
            return self._flagged(ancestor_table(draws.spec.layout, variable.levels, chances))
        return self._flagged(prediction.ancestral_states(draws, draws.spec.node(variable.name), self._rng()))

    def simulate(self, draws: int = 100, *, seed: int | None = None, events: bool = True) -> xr.Dataset:
        """Data sets from the posterior, with events where each draw put them; as `Model.simulate`."""
        posterior, chosen = (
            self._record.analysis(events).draws,
            settings(draws, 1, 1, self.seed if seed is None else seed),
        )
        states = list(posterior.states(chosen.draws))
        self._warn_if_unconverged()
        repeated = (states[number % len(states)] for number in range(chosen.draws))
        return simulate(posterior.spec, repeated, chosen.generators(4, 1)[0]).assign_attrs(
            converged=int(self.converged)
        )

    def plot(self, kind: str = "overview") -> "Figure":
        """A figure: "tree" (events beside the traits), "scatter", an "overview" of those two, or "graph"."""
        from phylocause.causal.figures import FIGURES

        return self._figure(
            {name: draw for name, draw in FIGURES.items() if name != "scatter" or self._record.arrows}, kind
        )

    def _rng(self) -> np.random.Generator:
        return self._record.settings.generators(3, 1)[0]

    def _paragraphs(self) -> list[str]:
        return sentences.paragraphs(self._record)

    def _page(self, *, brief: bool) -> Page:
        from phylocause.causal.page import brief_page, full_page

        return brief_page(self._record) if brief else full_page(self._record, self.versions)

    def _store(self) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
        return saving.store(self._record)

    @classmethod
    def _restore(cls, facts: Mapping[str, Any], groups: xr.DataTree) -> Self:
        return cls(saving.restore(facts, groups), facts["versions"])
