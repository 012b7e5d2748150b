"""A fitted causal model. Whatever is derived from its draws is computed on first use, and then kept."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phylocause.inference.diagnostics import Diagnostics
from phylocause.inference.evidence import Estimate
from phylocause.inference.settings import Progress, Settings
from phylocause.models.causal.draws import Draws
from phylocause.models.causal.nodes import Node
from phylocause.models.causal.results.bayes_factors import log_bayes_factor
from phylocause.models.causal.results.estimands import Estimand
from phylocause.models.causal.results.events import event_table
from phylocause.models.causal.results.replicates import (
    Replicates,
    count_between,
    count_differences,
    count_in_outcome,
    count_replicates,
)
from phylocause.models.causal.results.verdicts import judge
from phylocause.models.causal.sampler.chains import log_evidence, sample_spec
from phylocause.models.causal.spec import Spec
from phylocause.models.labels import with_half_lives
from phylocause.models.markov.results.record import MarkovRecord, fit_markov
from phylocause.models.memory import Remembering
from phylocause.models.priors import information_gains
from phylocause.models.summaries import describe, parameter_table
from phylocause.models.verdicts import Judgement, Verdict


@dataclass(frozen=True, eq=False)
class Analysis:
    """The model with events, or the ordinary one without."""

    draws: Draws
    diagnostics: Diagnostics
    settings: Settings
    # Results that a saved fit brings with it, so that it shows the same numbers wherever it is opened.
    known: Mapping[str, Mapping] = field(default_factory=dict)

    @cached_property
    def log_bf(self) -> Mapping[str, Estimate]:
        spec = self.draws.spec
        return self.known.get("log_bf") or {
            str(slope.element): log_bayes_factor(self.draws, node, slope, self.settings)
            if self.diagnostics.converged and slope.element not in spec.unidentified
            else Estimate(math.nan, math.nan)
            for node, _, slope in spec.arrows
        }

    @cached_property
    def replicates(self) -> Mapping[str, Replicates]:
        return self.known.get("replicates") or {
            slope.element: count_replicates(self.draws, node, node.slopes.index(slope))
            for node, _, slope in self.draws.spec.arrows
        }

    @cached_property
    def information_gain(self) -> Mapping[str, float]:
        return self.known.get("information_gain") or information_gains(self.draws.spec.parameters, self.draws.values)


@dataclass(frozen=True, eq=False)
class CausalRecord(Remembering):
    main: Analysis  # allows events if the model does
    ordinary: Analysis
    dependences: tuple[MarkovRecord, ...]  # arrows between discrete traits' rates are judged as if they stood alone
    known_judgements: Mapping[str, Judgement] = field(default_factory=dict)
    known: dict[str, Any] = field(default_factory=dict)

    @property
    def spec(self) -> Spec:
        return self.main.draws.spec

    @property
    def settings(self) -> Settings:
        return self.main.settings

    @property
    def problems(self) -> list[str]:
        """Why the fit has not converged; empty if it has."""
        extra = [] if self.ordinary is self.main else self.ordinary.diagnostics.problems
        rates = [problem for record in self.dependences for problem in record.problems]
        return [*self.main.diagnostics.problems, *(f"without events, {problem}" for problem in extra), *rates]

    @property
    def log_evidence(self) -> Estimate:
        if self.problems:
            return Estimate(math.nan, math.nan)
        return Estimate(*self.remember("evidence", lambda: astuple(log_evidence(self.spec, self.settings))))

    def analysis(self, events: bool) -> Analysis:
        return self.main if events else self.ordinary

    @cached_property
    def arrows(self) -> list[Estimand]:
        return [
            Estimand(str(slope.element), node, np.eye(len(node.slopes))[node.slopes.index(slope)])
            for node, _, slope in self.spec.arrows
        ]

    @cached_property
    def contrasts(self) -> list[tuple[Estimand, Replicates]]:
        """Every pair of levels of every factor."""
        contrasts = []
        for node, factor in itertools.product(self.spec.nodes, self.spec.factors):
            if self.spec.dag.has_edge(factor.name, node.subject):
                levels = range(len(factor.levels))
                columns = [
                    np.array([p.parts == ((factor, level),) for p in node.predictors], float) for level in levels
                ]
                for a, b in itertools.combinations(levels, 2):
                    name = f"{factor.name}[{factor.levels[b]}] - {factor.name}[{factor.levels[a]}] -> {node.name}"
                    changes = count_between(self.spec, node, factor, a, b)
                    contrasts.append((Estimand(name, node, columns[b] - columns[a]), changes))
        return contrasts

    @cached_property
    def judgements(self) -> Mapping[str, Judgement]:
        if self.known_judgements:
            return self.known_judgements
        cases = [
            (estimand, self._limiting_replicates(node, estimand))
            for estimand, (node, *_) in zip(self.arrows, self.spec.arrows, strict=True)
        ]
        limits = {(estimand.node, int(estimand.weights.argmax())): replicates for estimand, replicates in cases}
        # A contrast with the reference is that level's own effect.
        contrasts = [
            (e, limits[e.node, int(e.weights.argmax())] if e.weights.min() >= 0 else replicates)
            for e, replicates in self.contrasts
        ]
        return {estimand.name: self._judge(estimand, replicates) for estimand, replicates in cases + contrasts}

    def _judge(self, estimand: Estimand, replicates: Replicates) -> Judgement:
        slopes = (slope for slope, weight in zip(estimand.node.slopes, estimand.weights, strict=True) if weight)
        if any(slope.element in self.spec.unidentified for slope in slopes):
            return Judgement(Verdict.UNIDENTIFIED)
        if self.problems:
            return Judgement(Verdict.UNCONVERGED)
        fewest = min(replicates, count_in_outcome(self.spec, estimand.node), key=lambda own: own.count)
        return judge(estimand, self.main.draws, self.ordinary.draws, fewest)

    def verdicts_by_arrow(self) -> dict[tuple[str, str], dict[str, Verdict]]:
        """For each arrow of the graph, the verdicts of its effects."""
        found: dict[tuple[str, str], dict[str, Verdict]] = {}
        for node, predictor, slope in self.spec.arrows:
            for cause, _ in predictor.parts:
                name = str(slope.element)
                found.setdefault((cause.name, node.subject), {})[name] = self.judgements[name].verdict
        for record in self.dependences:
            for arrow in record.spec.arrows:
                x, y = (record.spec.traits[number].name for number in arrow)
                found[x, y] = dict.fromkeys(record.effects(arrow), record.judgement(arrow).verdict)
        return found

    def _limiting_replicates(self, node: Node, estimand: Estimand) -> Replicates:
        """A level is measured against its reference, and beside the other factors, so either can make it singular."""
        counts = [self.main.replicates[estimand.name]]
        others = [other.indicators[0] for other in node.predictors if len(other.parts) == 1 and other.indicators]
        for factor, level in node.predictors[int(estimand.weights.argmax())].indicators:
            counts.append(count_between(self.spec, node, factor, 0, level))
            counts += [count_differences(self.spec, node, (factor, level), o) for o in others if o[0] is not factor]
        return min(counts, key=lambda replicates: replicates.count)

    def estimates(self, events: bool) -> pd.DataFrame:
        return self._estimates(self.arrows, self.analysis(events).draws)

    def effect_table(self, events: bool) -> pd.DataFrame:
        analysis, table = self.analysis(events), self.estimates(events)
        table["log_bf"] = [analysis.log_bf[name].value for name in table.index]
        table["replicates"] = [analysis.replicates[name].count for name in table.index]
        table["verdict"] = [self.judgements[name].verdict.value for name in table.index]
        tables = [table, *(record.effect_table(events) for record in self.dependences)]
        return pd.concat([own for own in tables if len(own)] or tables).rename_axis("edge")

    def contrast_table(self, events: bool) -> pd.DataFrame:
        table = self._estimates([estimand for estimand, _ in self.contrasts], self.analysis(events).draws)
        table["replicates"] = [replicates.count for _, replicates in self.contrasts]
        table["verdict"] = [self.judgements[name].verdict.value for name in table.index]
        return table.rename_axis("contrast")

    @staticmethod
    def _estimates(estimands: list[Estimand], draws: Draws) -> pd.DataFrame:
        values = np.reshape([estimand.standardized(draws) for estimand in estimands], (-1, draws.log_likelihood.size)).T
        table = describe(values * [estimand.unit for estimand in estimands], [estimand.name for estimand in estimands])
        return table.assign(standardized=values.mean(axis=0))

    def parameter_table(self, events: bool) -> pd.DataFrame:
        analysis = self.analysis(events)
        table = parameter_table(
            with_half_lives(analysis.draws.in_units), analysis.diagnostics, analysis.information_gain
        )
        doubtful = [f"effect[{name}]" for name in self.spec.unidentified]
        return table.assign(identified=~table.index.isin(doubtful)) if doubtful else table

    @cached_property
    def event_table(self) -> pd.DataFrame:
        return event_table(self.main.draws)


def fit_spec(spec: Spec, settings: Settings, progress: Progress) -> CausalRecord:
    """After Ctrl-C it has the analyses that were begun."""
    analyses, dependences = [], []
    try:
        for own in [spec.without_events(), *[spec] * spec.has_events]:
            analyses.append(Analysis(*sample_spec(own, settings, progress), settings))
        dependences = [fit_markov(own, settings, progress) for own in spec.dependences]
    except KeyboardInterrupt as stop:
        if stop.args and isinstance(stop.args[0], Draws):
            analyses.append(Analysis(stop.args[0], stop.args[1], settings))
        if not analyses:
            raise KeyboardInterrupt from None
        analyses[-1] = replace(analyses[-1], diagnostics=replace(analyses[-1].diagnostics, interrupted=True))
    return CausalRecord(analyses[-1], analyses[0], tuple(dependences))
