"""A regression against a singular event: the two models of Uyeda et al. 2018, case I.

In both, x shifts once on the tree and has independent residuals, so its likelihood cancels. Then either
`y = intercept + slope * x + error`, or `y = intercept + jump * (below one branch) + error`, with that branch chosen in
proportion to its length. With y and each regressor standardised, both have coefficient ~ Normal(0, 1) and
sigma ~ HalfNormal(2). The evidence is a sum over branches of one-dimensional integrals, so it needs no sampling.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from phylocause.data.study import Study
from phylocause.graphs.errors import InputError
from phylocause.graphs.layout import Layout
from phylocause.inference.settings import Settings
from phylocause.models.causal.results.events import branch_table
from phylocause.models.classical.sample import complete_sample
from phylocause.models.variables import Continuous


@dataclass(frozen=True, eq=False)
class SingularRecord:
    x: str
    y: str
    log_bf: float
    events: pd.DataFrame  # by branch: the probability of y's event, and of x's
    draws: dict[str, np.ndarray]  # independent draws: each model's coefficient and sigma, in the user's units


def compare_singular(study: Study, x: str, y: str, settings: Settings) -> SingularRecord:
    sample = complete_sample(study, y, [(x,)])
    layout, outcome, cause = sample.layout, sample.outcome, sample.predictors[0].parts[0][0]
    if not isinstance(cause, Continuous):
        raise InputError(f"'{x}' is discrete, and this comparison is for two continuous traits. Use pc.Model.")
    n, [rng] = len(layout.tips), settings.generators(0, 1)
    correlation = np.array([cause.value @ outcome.value / (n - 1)])
    sigmas, regression = _sigma_grid(correlation, n)
    with_y, event_sigmas, event = _event_model(layout, outcome.value)

    def places(log_weights: np.ndarray) -> np.ndarray:
        return np.bincount(layout.row, softmax(logsumexp(log_weights, axis=1)), layout.n_nodes)

    def draw(log_weights: np.ndarray, grid: np.ndarray, correlations: np.ndarray) -> tuple[np.ndarray, ...]:
        cells = rng.choice(grid.size, (settings.chains, settings.draws), p=softmax(log_weights).ravel())
        row, sigma = (
            cells // grid.shape[1],
            grid.ravel()[cells] * (grid[0, 1] / grid[0, 0]) ** rng.uniform(-0.5, 0.5, cells.shape),
        )
        precision = (n - 1) / sigma**2 + 1
        coefficient = rng.normal(correlations[row] * (1 - 1 / precision), precision**-0.5)
        return row, outcome.scale * coefficient, outcome.scale * sigma

    _, slope, sigma = draw(regression, sigmas, correlation)
    branch, jump, event_sigma = draw(event, event_sigmas, with_y)
    side = np.where(layout.row[branch] == branch, 1.0, -1.0)
    draws = {
        "slope": slope / cause.scale,
        "sigma_regression": sigma,
        "jump": side * jump / _indicator_sd(layout)[branch],
        "sigma_event": event_sigma,
    }
    events = branch_table(layout, places(event), probability_x=places(_event_model(layout, cause.value)[2]))
    return SingularRecord(x, y, float(logsumexp(regression) - logsumexp(event)), events, draws)


def _indicator_sd(layout: Layout) -> np.ndarray:
    n = len(layout.tips)
    return np.sqrt(layout.size * np.maximum(n - layout.size, 1) / (n * (n - 1)))


def _event_model(layout: Layout, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each branch's correlation with the trait, its grid of sigmas, and the joint log weights."""
    sums, first = np.append(0.0, np.cumsum(values)), layout.branches.tip
    correlations = (sums[first + layout.size] - sums[first]) / _indicator_sd(layout) / (len(values) - 1)
    sigmas, log_weights = _sigma_grid(correlations, len(values))
    with np.errstate(divide="ignore"):
        return correlations, sigmas, log_weights + np.log(layout.branches.share)[:, None]


def _sigma_grid(correlations: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Sigmas around each regression's residual SD, and the log of likelihood times prior, up to one shared constant."""
    unexplained = np.maximum(1 - correlations**2, 1e-15)[:, None]
    sigma = np.sqrt(unexplained) * np.exp(np.linspace(-8, 12, 61) / np.sqrt(2 * n))
    variance, m = sigma**2, n - 1
    squares = m * (unexplained + (1 - unexplained) * variance / (m + variance))
    # The intercept is Normal(0, 10); the last factor of sigma is the grid's spacing.
    log_weights = -0.5 * (squares / variance + np.log((1 + m / variance) * (variance + 100 * n)) + variance / 4)
    return sigma, log_weights - (m - 1) * np.log(sigma)
