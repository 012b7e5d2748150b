"""How each effect responds when a prior is raised to a power (Kallioinen, Paananen, Bürkner & Vehtari 2024)."""

import numpy as np
import pandas as pd

from phylocause.inference.densities import unconstrain
from phylocause.models.causal.draws import Draws
from phylocause.models.priors import Parameter, prior_density

# The paper's threshold, and its powers.
SENSITIVE = 0.05
_POWERS = (1 / 1.01, 1.01)
ALL = "all"


def log_prior(parameter: Parameter, standardised: np.ndarray) -> np.ndarray:
    """Up to a constant, on the log or logit scale of a bounded parameter, where no power can make it improper."""
    if parameter.is_normal:
        mean, sd = parameter.standard_normal()
        return -0.5 * ((standardised - mean) / sd) ** 2
    with np.errstate(divide="ignore"):
        return prior_density(parameter, unconstrain(parameter.link, standardised)).reshape(standardised.shape)


def sensitivity_table(draws: Draws) -> pd.DataFrame:
    """For each effect and each prior, and all priors at once.

    `sensitivity` is ArviZ's. `shift` is the change in the effect's mean, in SDs, per doubling of the prior's power.
    """
    from arviz_stats.base import array_stats

    logs = {parameter.key: log_prior(parameter, draws.values[parameter.key]) for parameter in draws.spec.parameters}
    # A draw that rounds to the edge of its prior's support has no finite density, and is given the usual one.
    logs = {key: np.where(np.isfinite(own), own, np.median(own)) for key, own in logs.items()}
    rows = {}
    for key, log_density in ({ALL: sum(logs.values())} | logs).items():
        centred = log_density - np.mean(log_density)
        # So slight a tilt needs no smoothing of its weights.
        lower, upper = [np.exp((power - 1) * centred) for power in _POWERS]
        for *_, slope in draws.spec.arrows:
            effect = draws.values[slope.key]
            sensitivity = float(array_stats.power_scale_sense(effect, lower, upper, *_POWERS))
            rows[slope.element, key] = sensitivity, np.log(2) * np.mean(centred * effect) / effect.std()
    index = pd.MultiIndex.from_tuples(list(rows), names=["edge", "prior"])
    table = pd.DataFrame(list(rows.values()), index, ["sensitivity", "shift"])
    table = table.sort_values("sensitivity", ascending=False, kind="stable")
    return table.assign(flagged=table["sensitivity"] >= SENSITIVE)
