"""Independent contrasts and ancestral states under Brownian motion."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from phylocause.data.study import Study
from phylocause.inference.gaussian.passes import MEAN, VARIANCE
from phylocause.models.classical.pgls import Likelihood
from phylocause.models.classical.sample import complete_sample, complete_variables
from phylocause.models.contrasts import brownian
from phylocause.models.design import check_covariance
from phylocause.models.processes import PROCESSES
from phylocause.models.variables import Continuous


def contrasts(study: Study, traits: str | Sequence[str]) -> pd.DataFrame:
    """Standardised independent contrasts (Felsenstein 1985): a row for each split, and a column for each trait.

    `variance` is the sum of the two lengthened branches. Signs agree across traits. A polytomy of m lineages has m - 1
    rows, which are arbitrary one by one, although their sums of squares and products are not.
    """
    names = [traits] if isinstance(traits, str) else list(traits)
    layout, variables, _ = complete_variables(study, {name: {"family": "continuous"} for name in names})
    splits = layout.branches.splits[::-1]
    columns = {}
    for name, variable in variables.items():
        assert isinstance(variable, Continuous)
        check_covariance(layout, variable, PROCESSES["brownian"], variable.observed)
        top = brownian(layout, variable.value)[0].top[0]
        first, second = top[splits + 1], top[layout.branches.second[splits]]
        variance = (first[:, 1] + second[:, 1]) * layout.height
        columns[name] = variable.scale * (first[:, 0] - second[:, 0]) / np.sqrt(variance)

    labels, nodes, places = layout.ancestors
    # Splits that zero branches join are one polytomy, which goes by the name of the oldest.
    oldest = np.empty(layout.n_nodes, int)
    oldest[nodes[::-1]] = np.arange(len(nodes))[::-1]
    order = np.argsort(rows := oldest[layout.host[splits]], kind="stable")
    index = pd.Index(labels, name="node")[rows[order]]
    ordered = [*(own[order] for own in columns.values()), variance[order], places["clade"][rows[order]]]
    # Named afterwards, since a trait may itself be called "variance".
    table = pd.DataFrame(dict(enumerate(ordered)), index, copy=False)
    table.columns = pd.Index([*columns, "variance", "clade"])
    return table


def ancestral_states(study: Study, trait: str) -> pd.DataFrame:
    """Each split's state given all tips, with the REML rate. The variance includes that of the root."""
    sample = complete_sample(study, trait)
    layout, outcome = sample.layout, sample.outcome
    _, factor, sigma2 = Likelihood(sample, PROCESSES["brownian"], reml=True).evaluate(0.0)
    root, root_variance = factor[1, 0] / factor[0, 0], factor[0, 0] ** -2
    names, nodes, places = layout.ancestors
    table = brownian(layout, outcome.value - root)[1][:, nodes]
    # An error in the root reaches a node by whatever share of that node the tips do not fix.
    from_root = 1 - brownian(layout, np.ones(len(layout.tips)))[1][MEAN, nodes]
    mean = outcome.in_units(root + table[MEAN])
    sd = outcome.scale * np.sqrt(sigma2 * table[VARIANCE] + root_variance * from_root**2)
    margin = stdtrit(len(layout.tips) - 1, 0.975) * sd
    columns = {"mean": mean, "sd": sd, "low": mean - margin, "high": mean + margin}
    return pd.DataFrame(columns | places, pd.Index(names, name="node"))
