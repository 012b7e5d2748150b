"""A fitted Markov model. What it says beside other models takes further runs, on first use, which are then kept."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phylocause.inference.diagnostics import Diagnostics
from phylocause.inference.evidence import Estimate
from phylocause.inference.settings import Progress, Settings
from phylocause.models.classical.mk import MkMaximum, likelihood_ratio
from phylocause.models.markov.draws import MarkovDraws
from phylocause.models.markov.results import verdicts
from phylocause.models.markov.results.past import Past, draws_to_use
from phylocause.models.markov.results.rates import rate_gains, rate_table
from phylocause.models.markov.sampler.chains import sample_markov
from phylocause.models.markov.sampler.evidence import estimate_evidence
from phylocause.models.markov.spec import MarkovSpec
from phylocause.models.memory import Remembering
from phylocause.models.summaries import describe, parameter_table
from phylocause.models.verdicts import Judgement, Verdict

_MOST_PAST_DRAWS = 1000


@dataclass(frozen=True, eq=False)
class MarkovRecord(Remembering):
    draws: MarkovDraws
    diagnostics: Diagnostics
    settings: Settings
    known: dict[str, Any] = field(default_factory=dict)

    @property
    def spec(self) -> MarkovSpec:
        return self.draws.spec

    @property
    def problems(self) -> list[str]:
        return self.diagnostics.problems

    @cached_property
    def ordinary(self) -> "MarkovRecord":
        """The fit without the event."""
        return fit_markov(self.spec.without_events(), self.settings, lambda *_: None) if self.spec.has_events else self

    def _evidence(self, name: str, spec: MarkovSpec) -> tuple[Estimate, Estimate, np.ndarray]:
        """Overall and with no event, and the event's places."""

        def compute() -> tuple:
            [rng] = self.settings.generators(2, 1)
            found = estimate_evidence(spec, self.settings.draws * self.settings.chains, rng)
            return dataclasses.astuple(found.overall), dataclasses.astuple(found.plain), found.places

        overall, plain, places = self.remember(f"evidence {name}", compute)
        return Estimate(*overall), Estimate(*plain), np.array(places)

    @property
    def log_evidence(self) -> Estimate:
        return self._evidence("", self.spec)[0]

    def arrow_name(self, arrow: tuple[int, int]) -> str:
        return " -> ".join(self.spec.traits[number].name for number in arrow)

    def log_bf(self, arrow: tuple[int, int], events: bool = True) -> Estimate:
        if self.problems:
            return Estimate(math.nan, math.nan)
        less = self._evidence(f"without {arrow}", self.spec.without_arrow(*arrow))
        return self._evidence("", self.spec)[not events] - less[not events]

    def p_value(self, arrow: tuple[int, int]) -> float:
        def compute() -> float:
            simpler = MkMaximum.of(self.spec.without_arrow(*arrow).without_events())
            return likelihood_ratio(MkMaximum.of(self.spec.without_events(), [simpler]), simpler)[2]

        return self.remember(f"p-value {arrow}", compute)

    def judgement(self, arrow: tuple[int, int]) -> Judgement:
        if self.problems:
            return Judgement(Verdict.UNCONVERGED)
        places = self._evidence(f"without {arrow}", self.spec.without_arrow(*arrow))[2]
        return verdicts.judge(self.spec, arrow, self.log_bf(arrow), self.p_value(arrow), places)

    def replicates(self, arrow: tuple[int, int]) -> int:
        x, y = (self.spec.traits[number] for number in arrow)
        return min(verdicts.least_changes(self.spec, x, y)[0], verdicts.least_changes(self.spec, y, x)[0])

    def effects(self, arrow: tuple[int, int]) -> dict[str, np.ndarray]:
        """Draws of how each level of the cause moves the log odds of each level of the outcome, were both to last.

        The odds are stationary ones, averaged over the other traits' states. Where its structure rules those
        out, or fixes them, the effect is on the log of its mean rate.
        """
        spec, rates = self.spec, self.draws.prevailing
        (cause, outcome), level_of = (spec.traits[number] for number in arrow), spec.space.level_of
        # Each row is the outcome's states, with every other trait held still.
        sizes = [len(trait.levels) for trait in spec.space.traits]
        groups = np.moveaxis(np.arange(level_of.shape[1]).reshape(sizes), arrow[1], -1).reshape(-1, len(outcome.levels))
        has_odds, scores = spec.structures[arrow[1]].has_odds, []
        for states in groups:
            index = spec.structure.index[np.ix_(states, states)]
            matrices = dataclasses.replace(spec.structure, index=index).matrix(rates)
            scores.append(_log_odds(matrices) if has_odds else np.log(matrices.sum(axis=(1, 2)))[:, None])
        means = [
            np.mean([s for s, g in zip(scores, groups, strict=True) if level_of[arrow[0], g[0]] == level], axis=0)
            for level in range(len(cause.levels))
        ]
        shown = [f"{outcome.name}[{level}]" for level in outcome.levels[1:]]
        shown = shown if has_odds and len(shown) > 1 else [outcome.name]
        return {
            f"{cause.name}[{level}] -> {name}": mean[:, column] - means[0][:, column]
            for level, mean in zip(cause.levels[1:], means[1:], strict=True)
            for column, name in enumerate(shown)
        }

    def estimates(self, arrow: tuple[int, int]) -> pd.DataFrame:
        """Each is on the log odds of the outcome's `state`, `against` its reference, or on the rate of any change."""
        effects, (reference, *states) = self.effects(arrow), self.spec.traits[arrow[1]].levels
        if not self.spec.structures[arrow[1]].has_odds:
            reference, states = "", ["any change"]
        table = describe(np.column_stack(list(effects.values())), list(effects))
        return table.assign(state=states * (len(table) // len(states)), against=reference)

    def effect_table(self, events: bool) -> pd.DataFrame:
        tables = [
            (self if events else self.ordinary)
            .estimates(arrow)
            .assign(
                standardized=lambda table: table["mean"],
                log_bf=self.log_bf(arrow, events).value,
                replicates=float(self.replicates(arrow)),
                verdict=self.judgement(arrow).verdict.value,
            )
            for arrow in self.spec.arrows
        ]
        columns = ["mean", "sd", "low", "high", "standardized", "log_bf", "replicates", "verdict", "state", "against"]
        return (pd.concat(tables)[columns] if tables else pd.DataFrame(columns=columns)).rename_axis("edge")

    @property
    def information_gain(self) -> Mapping[str, float]:
        def compute() -> dict[str, float]:
            gains = np.concatenate([rate_gains(self.spec, side) for side in self.draws.flat[0].swapaxes(0, 1)])
            return dict(zip(self.draws.values, gains.tolist(), strict=True))

        return self.remember("information_gain", compute)

    def parameter_table(self) -> pd.DataFrame:
        return parameter_table(self.draws.in_units, self.diagnostics, self.information_gain)

    @cached_property
    def rate_table(self) -> pd.DataFrame:
        return self.remember_table("rates", lambda: rate_table(self.spec, self.draws.prevailing))

    @cached_property
    def past(self) -> Past:
        rates, place = self.draws.flat
        kept = np.linspace(0, len(place) - 1, draws_to_use(self.spec, min(_MOST_PAST_DRAWS, len(place)))).astype(int)
        return Past(self.spec, self.spec.structure.matrix(rates[kept]), place[kept])

    @cached_property
    def change_table(self) -> pd.DataFrame:
        return self.remember_table("changes", lambda: self.past.change_table(self.settings.generators(3, 1)[0]))

    @property
    def event_probabilities(self) -> np.ndarray:
        return verdicts.by_row(self.spec.layout, self.draws.probability)


def _log_odds(matrices: np.ndarray) -> np.ndarray:
    """Of each state but the first, against the first, once a chain has run for ever."""
    k = matrices.shape[1]
    balance = 1 - (matrices - np.eye(k) * matrices.sum(axis=2, keepdims=True))
    weights = np.linalg.solve(balance.mT, np.ones(k))
    return np.log(weights[:, 1:] / weights[:, :1])


def fit_markov(spec: MarkovSpec, settings: Settings, progress: Progress) -> MarkovRecord:
    return MarkovRecord(*sample_markov(spec, settings, progress), settings)
