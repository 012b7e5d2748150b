"""Phylogenetic signal: how far relatives resemble one another."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from phylocause.data.study import Study
from phylocause.graphs.errors import check_count
from phylocause.graphs.files import Savable
from phylocause.graphs.text import as_printed
from phylocause.inference.settings import settings
from phylocause.models.classical.pgls import Likelihood, fit_sample
from phylocause.models.classical.pooled import over_trees
from phylocause.models.classical.sample import complete_sample
from phylocause.models.processes import PROCESSES


@dataclass(frozen=True)
class Signal(Savable):
    """A measure of signal, and the p-value of the hypothesis that there is none. `seed` made any permutations."""

    statistic: str
    trait: str
    value: float
    p_value: float
    seed: int | None = None

    def __float__(self) -> float:
        return self.value

    summary = as_printed

    def __repr__(self) -> str:
        name = {"K": "Blomberg's K", "lambda": "Pagel's lambda"}[self.statistic]
        test = "" if np.isnan(self.p_value) else f" (p = {self.p_value:.3g} against no signal)"
        return f"{name} of {self.trait} is {self.value:.4g}{test}."


def _mean_signal(signals: Mapping[int, Signal]) -> Signal:
    value, p_value = np.mean([(signal.value, signal.p_value) for signal in signals.values()], axis=0).tolist()
    return replace(next(iter(signals.values())), value=value, p_value=p_value)


@over_trees(_mean_signal)
def blomberg_k(study: Study, trait: str, *, permutations: int = 999, seed: int | None = None) -> Signal:
    """K of Blomberg, Garland & Ives (2003): 1 under Brownian motion, with both mean squares about the GLS mean.

    The p-value compares the variance of the contrasts with that after each of `permutations` shuffles of the tips.

    Example:
        >>> import phylocause as pc
        >>> pc.blomberg_k(pc.example("mammals"), "log(mass)", permutations=0)
        Blomberg's K of log(mass) is 0.5732.
    """
    check_count("permutations", permutations, 0)
    sample = complete_sample(study, trait)
    likelihood, values, branches = (
        Likelihood(sample, PROCESSES["brownian"]),
        sample.outcome.value,
        sample.layout.branches,
    )
    _, factor, sigma2 = likelihood.evaluate(0.0)
    root, root_variance = factor[1, 0] / factor[0, 0], factor[0, 0] ** -2 / sigma2
    expected = (branches.depth[branches.tip_nodes].sum() - len(values) * root_variance) / (len(values) - 1)
    k = np.mean((values - root) ** 2) / sigma2 / expected

    seed = settings(seed=seed).seed
    rng, as_smooth = np.random.default_rng(seed), 0
    for _ in range(permutations):
        likelihood.columns[1, branches.tip_nodes] = rng.permutation(values)
        as_smooth += likelihood.evaluate(0.0)[2] <= sigma2 * (1 + 1e-10)
    p_value = (as_smooth + 1) / (permutations + 1) if permutations else np.nan
    return Signal("K", trait, float(k), p_value, seed if permutations else None)


@over_trees(_mean_signal)
def pagel_lambda(study: Study, trait: str, *, se: str | None = None) -> Signal:
    """Lambda of Pagel (1999) by maximum likelihood within 0 to 1, with a chi-squared test against 0 on one degree.

    `se` is a column of known standard errors.
    """
    sample = complete_sample(study, trait, options={trait: {"se": se}})
    free, none = (fit_sample(sample, PROCESSES["lambda"], bounds=(0.0, high)) for high in (1.0, 0.0))
    return Signal(
        "lambda", trait, free.parameters["pagel_lambda"], float(chdtrc(1, max(2 * (free.log_lik - none.log_lik), 0)))
    )
