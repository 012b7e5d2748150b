"""The test of whether two discrete traits depend on each other, against independence that may have one event."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phylocause.inference.batch import threads
from phylocause.inference.evidence import Estimate, mixture
from phylocause.inference.importance import normalised
from phylocause.inference.settings import Progress, Settings
from phylocause.models.classical.mk import PagelTest
from phylocause.models.markov.draws import prevailing
from phylocause.models.markov.results import verdicts
from phylocause.models.markov.results.past import Past
from phylocause.models.markov.results.rates import rate_table
from phylocause.models.markov.sampler.evidence import Evidence, estimate_evidence
from phylocause.models.markov.spec import EVENT_CHANCE, MarkovSpec, markov_graph, specify_markov
from phylocause.models.memory import Remembering
from phylocause.models.verdicts import Judgement

HIDDEN = "hidden rates"
# Each moves the default prior's centre, and stretches its SD, in logs.
OTHER_PRIORS = {
    "rates a third as high": (-math.log(3), 1.0),
    "rates three times as high": (math.log(3), 1.0),
    "SD 1": (0.0, 2 / 3),
    "SD 2.25": (0.0, 1.5),
}
_PRIOR_SHARES = np.array([1 / 2, 1 / 6, 1 / 6, 1 / 6])


@dataclass(frozen=True, eq=False)
class CorrelationRecord(Remembering):
    specs: Mapping[str, MarkovSpec]  # independent, each way, and mutual
    evidences: Mapping[str, Evidence]
    hidden: Estimate  # the evidence for independence, with two hidden rate classes in each trait
    classical: pd.DataFrame  # as `PagelTest.table`
    settings: Settings
    known: dict[str, Any] = field(default_factory=dict)

    @property
    def spec(self) -> MarkovSpec:
        return self.specs["mutual"]

    @property
    def problems(self) -> list[str]:
        if verdicts.is_precise(self.log_bf):
            return []
        return [f"the log Bayes factor has a standard error of {self.log_bf.error:.2f}"]

    @property
    def log_bf(self) -> Estimate:
        return _log_bf([evidence.overall for evidence in self.evidences.values()])

    @property
    def ordinary_log_bf(self) -> Estimate:
        return _log_bf([evidence.plain for evidence in self.evidences.values()])

    @property
    def log_bf_against_hidden(self) -> Estimate:
        return _log_bf([self.hidden, *[evidence.overall for evidence in self.evidences.values()][1:]])

    @property
    def p_value(self) -> float:
        return float(self.classical.loc["mutual", "p_value"])

    @cached_property
    def judgement(self) -> Judgement:
        return verdicts.judge(self.spec, (0, 1), self.log_bf, self.p_value, self.evidences["independent"].places)

    @property
    def weights(self) -> dict[str, float]:
        logs = np.log(_PRIOR_SHARES) + [evidence.overall.value for evidence in self.evidences.values()]
        return dict(zip(self.evidences, normalised(logs).tolist(), strict=True))

    @property
    def table(self) -> pd.DataFrame:
        rows = {}
        for (name, evidence), prior, weight in zip(
            self.evidences.items(), _PRIOR_SHARES, self.weights.values(), strict=True
        ):
            none, count = evidence.places[0], len(self.specs[name].rates)
            rows[name] = (*dataclasses.astuple(evidence.plain), prior * (1 - EVENT_CHANCE), weight * none, count)
            with_event = (prior * EVENT_CHANCE, weight * evidence.places[1:].sum(), 2 * count)
            rows[f"{name} + event"] = (*dataclasses.astuple(evidence.singular), *with_event)
        count = sum(2 * len(structure.labels) + 2 for structure in self.spec.structures)
        rows[f"independent + {HIDDEN}"] = (*dataclasses.astuple(self.hidden), math.nan, math.nan, count)
        columns = ["log_evidence", "se", "prior", "weight", "n_rates"]
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="model"), columns)

    @property
    def event_probabilities(self) -> np.ndarray:
        return self.events_in(None)

    def events_in(self, side: str | None) -> np.ndarray:
        """The event's probability by node, in one model, or averaged over all."""
        weights = {side: 1.0} if side else self.weights
        places = np.sum([weight * self.evidences[name].places for name, weight in weights.items()], axis=0)
        return verdicts.by_row(self.spec.layout, places)

    @cached_property
    def past(self) -> Past:
        """Averaged over the models, by their weights."""
        count = len(self.evidences["independent"].place)
        model = np.searchsorted(np.cumsum(list(self.weights.values()))[:-1], (np.arange(count) + 0.5) / count)
        chosen = [(self.specs[name], own, model == i) for i, (name, own) in enumerate(self.evidences.items())]
        matrices = np.concatenate([spec.structure.matrix(own.rates[rows]) for spec, own, rows in chosen])
        return Past(self.spec, matrices, np.concatenate([own.place[rows] for _, own, rows in chosen]))

    @cached_property
    def change_table(self) -> pd.DataFrame:
        return self.remember_table("changes", lambda: self.past.change_table(self.settings.generators(3, 1)[0]))

    @cached_property
    def rate_table(self) -> pd.DataFrame:
        """Of the mutual model."""
        own = self.evidences["mutual"]
        return self.remember_table(
            "rates", lambda: rate_table(self.spec, prevailing(self.spec.layout, own.rates, own.place))
        )

    @property
    def sensitivity(self) -> dict[str, Estimate]:
        """The log Bayes factor under other priors on the rates."""

        def compute() -> dict[str, tuple]:
            specs = [spec.with_rate_prior(*move) for move in OTHER_PRIORS.values() for spec in self.specs.values()]
            found = [evidence.overall for evidence in _evidences(specs, self.settings, 4, lambda *_: None)]
            return {name: dataclasses.astuple(_log_bf(found[4 * i : 4 * i + 4])) for i, name in enumerate(OTHER_PRIORS)}

        return {name: Estimate(*pair) for name, pair in self.remember("sensitivity", compute).items()}


def _log_bf(evidences: list[Estimate]) -> Estimate:
    return mixture(evidences[1:]) - evidences[0]


def _evidences(
    specs: list[MarkovSpec], settings: Settings, economy: int, advance: Callable[[], None]
) -> list[Evidence]:
    def run(spec: MarkovSpec, rng: np.random.Generator) -> Evidence:
        evidence = estimate_evidence(spec, max(settings.draws * settings.chains // economy, 1), rng)
        advance()
        return evidence

    for spec in specs:  # priors are compiled here, since PyTensor cannot do that in several threads
        _ = [rate.prior.density for rate in spec.rates]
    with ThreadPoolExecutor(threads(settings.cores)) as pool:
        try:
            return list(pool.map(run, specs, settings.generators(2, len(specs))))
        finally:
            pool.shutdown(cancel_futures=True)


def _with_hidden_classes(spec: MarkovSpec) -> Iterable[MarkovSpec]:
    """Independent traits have independent evidences, so each is a model of its own."""
    shared = {key: prior for key, prior in spec.given_priors.items() if key == "rate"}
    for trait in spec.traits:
        graph = markov_graph(spec.study, [trait.name])
        graph.nodes[trait.name].update(spec.dag.nodes[trait.name], rate_classes=2, events=False)
        yield specify_markov(graph, spec.study, shared)


def weigh_models(specs: Mapping[str, MarkovSpec], settings: Settings, progress: Progress) -> CorrelationRecord:
    everything, done = [*specs.values(), *_with_hidden_classes(specs["independent"])], iter(range(1, 8))

    def advance() -> None:
        progress("Weighing models", next(done), 7)

    *evidences, x, y = _evidences(everything, settings, 1, advance)
    classical = PagelTest.of(specs).table
    advance()
    return CorrelationRecord(specs, dict(zip(specs, evidences, strict=True)), x.plain + y.plain, classical, settings)
