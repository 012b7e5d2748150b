"""A fitted regime model. What it says beside other models takes further fits, which run on first use and are kept."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from phylocause.inference.diagnostics import Diagnostics
from phylocause.inference.evidence import Estimate
from phylocause.inference.settings import Progress, Settings
from phylocause.models.labels import with_half_lives
from phylocause.models.memory import Remembering
from phylocause.models.priors import information_gains
from phylocause.models.regimes.draws import RegimeDraws
from phylocause.models.regimes.priors import EVENTS
from phylocause.models.regimes.results import shifts, verdicts
from phylocause.models.regimes.sampler.chains import log_evidence, sample_regimes
from phylocause.models.regimes.spec import RegimeSpec
from phylocause.models.summaries import describe, parameter_table
from phylocause.models.verdicts import BEST_FIRST, LIKELY, Judgement, Reason, Verdict

SPREADS = {"narrower": 1 / 3, "wider": 3.0}
# A shift is worth asking about once it is this probable without some cause.
_NOTABLE = 0.3
# The standard error to aim for, and the most visits to a node that each chain may spend on it.
_FOR_BAYES_FACTORS, _FOR_EVIDENCE = (0.08, 8_000_000), (0.025, 40_000_000)
# Sampled histories mix slowly where the likelihood is tempered, so the same error would take several times as long.
_WITH_HISTORIES = (0.15, 4_000_000)


@dataclass(frozen=True, eq=False)
class RegimeRecord(Remembering):
    draws: RegimeDraws
    diagnostics: Diagnostics
    settings: Settings
    known: dict[str, Any] = field(default_factory=dict)
    _refits: dict[str, RegimeDraws | None] = field(default_factory=dict)

    @property
    def spec(self) -> RegimeSpec:
        return self.draws.spec

    @property
    def problems(self) -> list[str]:
        return self.diagnostics.problems

    @property
    def failed_refits(self) -> list[str]:
        return self.known.get("failed_refits", [])

    def _refit(self, name: str, spec: RegimeSpec) -> RegimeDraws | None:
        """Draws of a related model, or None if either it or this one did not converge."""
        if name not in self._refits and not self.problems:
            draws, diagnostics = sample_regimes(spec, self.settings)
            self._refits[name] = draws if diagnostics.converged else None
            if not diagnostics.converged:
                self.known.setdefault("failed_refits", []).append(name)
        return self._refits.get(name)

    def _without(self, name: str) -> RegimeDraws | None:
        return self._refit(f"without {name}", self.spec.without(name))

    def _evidence(self, name: str, spec: RegimeSpec, aim: tuple[float, int]) -> Estimate:
        if self.problems:
            return Estimate(math.nan, math.nan)
        return Estimate(*self.remember(name, lambda: dataclasses.astuple(log_evidence(spec, self.settings, *aim))))

    @property
    def log_evidence(self) -> Estimate:
        return self._evidence("evidence", self.spec, _FOR_EVIDENCE)

    @property
    def _rough(self) -> tuple[float, int]:
        return _WITH_HISTORIES if self.spec.averaged else _FOR_BAYES_FACTORS

    @property
    def _removable(self) -> list[str]:
        return [EVENTS] * self.spec.has_events + self.spec.causes

    @property
    def log_bf(self) -> dict[str, Estimate]:
        """For the events, each hypothesis and each covariate: this model against the same without it."""
        found = {}
        for name in self._removable:
            whole = self._evidence("rough evidence", self.spec, self._rough)
            less = self._evidence(f"evidence without {name}", self.spec.without(name), self._rough)
            found[name] = whole - less
        return found

    @property
    def sensitivity(self) -> Mapping[str, Mapping[str, float]]:
        """Each component's mean weight when the prior on optima is narrower, and when it is wider."""

        def weights(name: str) -> dict[str, float]:
            spec = dataclasses.replace(self.spec, optimum_spread=SPREADS[name])
            draws = self._refit(f"with a {name} prior on optima", spec) if spec.sticks else self.draws
            return {c: float(draws.weights[c].mean()) if draws else math.nan for c in self.spec.shown_components}

        return self.remember("sensitivity", lambda: {name: weights(name) for name in SPREADS})

    def weight_table(self) -> pd.DataFrame:
        table = describe(np.column_stack([w.ravel() for w in self.draws.weights.values()]), list(self.draws.weights))
        log_bf = {name: self.log_bf.get(name, Estimate(math.nan, math.nan)) for name in table.index}
        table["log_bf"], table["log_bf_se"] = np.transpose([dataclasses.astuple(e) for e in log_bf.values()])
        table = table.assign(**{f"mean_{name}_prior": pd.Series(means) for name, means in self.sensitivity.items()})
        return table.assign(
            verdict=pd.Series({k: v.value for k, v in self.verdicts.items()}, dtype=object)
        ).rename_axis("component")

    @cached_property
    def effects(self) -> list[verdicts.Effect]:
        return verdicts.effects_of(self.spec)

    @property
    def ordinary(self) -> RegimeDraws | None:
        return self._without(EVENTS) if self.spec.has_events and self.effects else self.draws

    def effect_draws(self, events: bool = True) -> dict[str, np.ndarray]:
        """All NaN for an ordinary analysis that did not converge."""
        draws, unknown = self.draws if events else self.ordinary, np.full(self.draws.log_likelihood.shape, np.nan)
        return {effect.name: effect.of(draws) if draws else unknown for effect in self.effects}

    @property
    def judgements(self) -> dict[str, Judgement]:
        def compute() -> dict[str, tuple]:
            ordinary = self.ordinary
            failed = Judgement(Verdict.UNCONVERGED)
            found = {
                e.name: verdicts.judge(e, self.draws, ordinary) if ordinary and not self.problems else failed
                for e in self.effects
            }
            return {name: dataclasses.astuple(judgement) for name, judgement in found.items()}

        return {
            name: Judgement(Verdict(v), Reason(r), tuple(b))
            for name, (v, r, b) in self.remember("judgements", compute).items()
        }

    @property
    def deciding_effects(self) -> dict[str, verdicts.Effect]:
        """For each cause, its effect with the best verdict, and among those the clearest."""
        judgements = self.judgements

        def rank(effect: verdicts.Effect) -> tuple[int, float]:
            values = effect.of(self.draws)
            return BEST_FIRST.index(judgements[effect.name].verdict), -abs(values.mean()) / values.std()

        causes = dict.fromkeys(effect.cause for effect in self.effects)
        return {cause: min((effect for effect in self.effects if effect.cause == cause), key=rank) for cause in causes}

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {cause: self.judgements[effect.name].verdict for cause, effect in self.deciding_effects.items()}

    def effect_table(self, events: bool = True) -> pd.DataFrame:
        values = np.reshape(list(self.effect_draws(events).values()), (-1, self.draws.log_likelihood.size))
        table, judgements = describe(values.T, [effect.name for effect in self.effects]), self.judgements
        table["replicates"] = [effect.replicates for effect in self.effects]
        return table.assign(verdict=[judgements[name].verdict.value for name in table.index]).rename_axis("edge")

    def origin_table(self) -> pd.DataFrame:
        rows = []
        for which, hypothesis in enumerate(self.spec.hypotheses):
            tips = list(hypothesis.map.tip_regimes.values())
            for number, (regime, origins) in enumerate(hypothesis.map.origins.items()):
                origins = self.draws.origins(which)[number] if hypothesis.character else origins
                count = verdicts.count_changes(self.spec, hypothesis, number)[0]
                rows.append((hypothesis.name, regime, tips.count(regime), origins, count))
        return pd.DataFrame(rows, columns=["hypothesis", "regime", "n_species", "origins", "replicates"])

    @property
    def explained(self) -> list[tuple[str, int, float, float, float, bool]]:
        """For each cause and each shift that is notable without it, the columns of `explained_table`."""

        def compute() -> list[tuple[str, int, float, float, float, bool]]:
            rows = []
            for cause in self.spec.causes if self.spec.has_events else ():
                other = self._without(cause)
                for node, shift in shifts.likely_shifts(other, _NOTABLE).items() if other else ():
                    before, after = shift.probability, shifts.probability_of(self.draws, shift.branches)
                    fall = float(shifts.log_odds(self.draws, before) - shifts.log_odds(self.draws, after))
                    rows.append((cause, node, before, after, fall, fall > math.log(3) and after < LIKELY < before))
            return rows

        return self.remember("explained", compute)

    def explained_table(self) -> pd.DataFrame:
        columns = ["by", "clade", "probability_without", "probability_with", "log_bf", "explained_away"]
        table = pd.DataFrame(self.explained, columns=columns).astype({"explained_away": bool})
        return table.assign(clade=self.spec.layout.clades(table["clade"].to_numpy(dtype=int)))

    @property
    def information_gain(self) -> Mapping[str, float]:
        sampled = [p for p in (*self.spec.parameters, *self.spec.sticks[:1]) if p.key in self.draws.values]
        return self.remember("information_gain", lambda: information_gains(sampled, self.draws.values))

    def parameter_table(self) -> pd.DataFrame:
        return parameter_table(with_half_lives(self.draws.derived), self.diagnostics, self.information_gain)

    @property
    def only_ratio_is_informed(self) -> bool:
        """Once selection has erased the tree's trace, the data fix sigma2 / (2 alpha) and neither of the two alone."""
        if self.spec.is_brownian:
            return False
        alpha, sigma2 = (np.log(self.draws.values[parameter.key]) for parameter in self.spec.scales[:2])
        return bool(alpha.std() > 0.4 and (sigma2 - alpha).std() < 0.6 * alpha.std())

    @cached_property
    def histories(self) -> tuple[np.ndarray, np.ndarray]:
        return shifts.histories(self.draws, self.settings.generators(3, 1)[0])

    def complete(self, progress: Progress) -> None:
        """Run every further fit that a summary or a report needs."""
        evidences = {f"evidence without {name}": self.spec.without(name) for name in self._removable}
        steps: list[Callable[[], object]] = [
            functools.partial(self._evidence, name, spec, self._rough) for name, spec in evidences.items()
        ]
        steps += [
            functools.partial(getattr, self, name) for name in ("log_bf", "sensitivity", "judgements", "explained")
        ]
        for done, step in enumerate(steps):
            progress("Further fits", done, len(steps))
            step()
        progress("Further fits", len(steps), len(steps))


def fit_regimes(spec: RegimeSpec, settings: Settings, progress: Progress) -> RegimeRecord:
    return RegimeRecord(*sample_regimes(spec, settings, progress), settings)
