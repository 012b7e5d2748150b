"""Whether a hypothesis, or a covariate, is replicated, singular or unsupported."""

import itertools
from dataclasses import dataclass

import numpy as np

from phylocause.inference.gaussian.passes import D_STATE
from phylocause.inference.parsimony import parsimony
from phylocause.models.contrasts import brownian
from phylocause.models.regimes.draws import RegimeDraws
from phylocause.models.regimes.painting import Hypothesis
from phylocause.models.regimes.results.shifts import likely_shifts
from phylocause.models.regimes.spec import RegimeSpec
from phylocause.models.verdicts import LEAST_REPLICATES, LIKELY, Judgement, Reason, Verdict


@dataclass(frozen=True, eq=False)
class Effect:
    """The difference that two regimes make to the optimum, which includes their weight, or a covariate's slope."""

    name: str
    cause: str
    keys: tuple[str, ...]  # a slope, or an optimum and the one that is taken from it
    replicates: float
    branches: tuple[int, ...]  # where its cause changes
    n_rivals: int = 1  # the effects among which its cause may take the best

    def of(self, draws: RegimeDraws) -> np.ndarray:
        first, *others = (draws.in_units[key] for key in self.keys)
        return draws.weights[self.cause] * (first - others[0]) if others else first


def effects_of(spec: RegimeSpec) -> list[Effect]:
    effects = [
        effect for hypothesis in spec.hypotheses for effect in _differences(spec, hypothesis) if not spec.is_brownian
    ]
    layout, seen = spec.layout, spec.trait.observed
    for covariate, slope in zip(spec.covariates, spec.named("effect"), strict=True):
        column = np.where(seen, covariate.column({v.name: v.value for v in covariate.continuous}), np.nan)
        traits, table = brownian(layout, column, noise=1e-9, root=1e6)
        change = np.bincount(layout.row, traits.variance[0] * table[D_STATE] ** 2)
        busiest = tuple(np.flatnonzero(change > 0.1 * change.sum()).tolist())
        replicates = float(change.sum() ** 2 / (change @ change))
        effects.append(Effect(str(slope.element), covariate.continuous[0].name, (slope.key,), replicates, busiest))
    return effects


def changes_by_regime(spec: RegimeSpec, hypothesis: Hypothesis) -> list[tuple[int, tuple[int, ...]]]:
    """The least number of changes into or out of each regime that the measured tips need, and where they fall."""
    branches, found = spec.layout.branches, []
    at_tips = hypothesis.at_nodes[branches.tip_nodes]
    for regime in range(len(hypothesis.regimes)):
        count, states = parsimony(
            branches, np.column_stack([at_tips != regime, at_tips == regime]) | ~spec.trait.observed[:, None]
        )
        found.append((count, tuple(np.flatnonzero(states != states[branches.parent]).tolist())))
    return found


def _differences(spec: RegimeSpec, hypothesis: Hypothesis) -> list[Effect]:
    name, changes = hypothesis.name, changes_by_regime(spec, hypothesis)
    labels, pairs = [f"{name}[{r}]" for r in hypothesis.regimes], list(itertools.combinations(range(len(changes)), 2))

    def difference(a: int, b: int) -> Effect:
        keys = f"optimum[{labels[b]}]", f"optimum[{labels[a]}]"
        count, branches = min(changes[b], changes[a], key=lambda change: change[0])
        return Effect(f"{labels[b]} - {labels[a]} -> {spec.trait.name}", name, keys, float(count), branches, len(pairs))

    return [difference(a, b) for a, b in pairs]


def judge(effect: Effect, main: RegimeDraws, ordinary: RegimeDraws) -> Judgement:
    def excludes_zero(draws: RegimeDraws) -> bool:
        """A hypothesis of many regimes gets many chances, so they share the 5% (Bonferroni)."""
        low, high = np.quantile(effect.of(draws), [0.025 / effect.n_rivals, 1 - 0.025 / effect.n_rivals])
        return bool(low > 0 or high < 0)

    is_few = effect.replicates < LEAST_REPLICATES
    if excludes_zero(main) and not is_few:
        return Judgement(Verdict.REPLICATED if main.spec.has_events else Verdict.UNTESTED)
    if excludes_zero(ordinary) and is_few:
        return Judgement(Verdict.SINGULAR, Reason.FEW_CHANGES, effect.branches)
    # A shift can stand in for a change of regime on its own branch or on one that touches it.
    branches, changed = main.spec.layout.branches, list(effect.branches)
    nearby = {
        *changed,
        *branches.parent[changed].tolist(),
        *np.flatnonzero(np.isin(branches.parent, [*changed, *branches.parent[changed]])).tolist(),
    }
    culprits = tuple(node for node in likely_shifts(main, LIKELY) if node in nearby)
    if excludes_zero(ordinary) and culprits:
        return Judgement(Verdict.SINGULAR, Reason.EVENT, culprits[:3])
    return Judgement(Verdict.UNSUPPORTED, Reason.FEW_CHANGES if excludes_zero(main) else Reason.INTERVAL)
