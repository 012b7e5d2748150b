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


def count_changes(
    spec: RegimeSpec, hypothesis: Hypothesis, a: int, b: int | None = None
) -> tuple[int, tuple[int, ...]]:
    """The least changes that the measured tips need between regime a and b, or any other; and their places."""
    branches = spec.layout.branches
    at_tips = hypothesis.at_nodes[branches.tip_nodes]
    allowed = np.column_stack([at_tips != a, at_tips == a if b is None else at_tips != b])
    count, states = parsimony(branches, allowed | ~spec.trait.observed[:, None])
    return count, tuple(np.flatnonzero(states != states[branches.parent]).tolist())


def _differences(spec: RegimeSpec, hypothesis: Hypothesis) -> list[Effect]:
    name, labels = hypothesis.name, [f"{hypothesis.name}[{regime}]" for regime in hypothesis.regimes]
    pairs = list(itertools.combinations(range(len(labels)), 2))

    def difference(a: int, b: int) -> Effect:
        keys, (count, branches) = (
            (f"optimum[{labels[b]}]", f"optimum[{labels[a]}]"),
            count_changes(spec, hypothesis, a, b),
        )
        return Effect(f"{labels[b]} - {labels[a]} -> {spec.trait.name}", name, keys, float(count), branches, len(pairs))

    return [difference(a, b) for a, b in pairs]


def judge(effect: Effect, main: RegimeDraws, ordinary: RegimeDraws) -> Judgement:
    def excludes_zero(draws: RegimeDraws) -> bool:
        """A hypothesis of many regimes gets many chances, so they share the 5% (Bonferroni)."""
        low, high = np.quantile(effect.of(draws), [0.025 / effect.n_rivals, 1 - 0.025 / effect.n_rivals])
        return bool(low > 0 or high < 0)

    if not effect.replicates:  # one of the two regimes has no measured species
        return Judgement(Verdict.UNSUPPORTED, Reason.FEW_CHANGES)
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
    culprits = tuple(node for node, shift in likely_shifts(main, LIKELY).items() if nearby.intersection(shift.branches))
    if excludes_zero(ordinary) and culprits:
        return Judgement(Verdict.SINGULAR, Reason.EVENT, culprits[:3])
    return Judgement(Verdict.UNSUPPORTED, Reason.FEW_CHANGES if excludes_zero(main) else Reason.INTERVAL)
