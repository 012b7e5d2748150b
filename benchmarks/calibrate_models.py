"""Simulation-based calibration of every Bayesian model but the kinds of arrow, which calibrate_graphs.py has."""

import sys
import warnings
import zlib
from functools import partial

import numpy as np
from sbc import causal, markov, placement, regimes, shapes, standardised
from sbc.ranks import main

ROWS = {
    **{
        f"`pc.Model`, `{process}`": partial(causal.regression, process)
        for process in ("lambda", "ou", "ou_random_root", "early_burst", "iid")
    },
    "`pc.Model`, with `se` in both traits": partial(causal.regression, "lambda", has_errors=True),
    "`pc.Model`, a shape as a node": shapes.node,
    "`pc.mixture_ou`, shifts and a map": partial(regimes.mixture, is_known=True),
    "`pc.mixture_ou`, shifts and a column": partial(regimes.mixture, is_known=False),
    "`pc.hansen`, rates by regime": regimes.rates_by_regime,
    "`pc.mk`, three states": markov.three_states,
    "`pc.mk`, hidden classes": markov.hidden_classes,
    "`pc.mk`, with its event": markov.one_event,
    "`pc.correlation_test`": markov.correlation,
    "`pc.singular_vs_regression`": standardised.singular_or_regression,
    "`pc.classifier`": standardised.classifier,
    "`pc.shapes.allometry`, 28 dimensions": partial(shapes.allometry, points=16, models=["separate"]),
    "`pc.shapes.allometry`, weights": partial(shapes.allometry, points=4, models=shapes.MODELS),
    "`pc.place_taxon`": placement.placement,
}


def ranks(task):
    """A row gives none for data that its model cannot take, and then all is drawn again.

    Each rank is also folded about the middle, which shows a posterior that is too wide or too narrow.
    """
    rng = np.random.default_rng([task[1], zlib.crc32(task[0].encode())])
    warnings.simplefilter("ignore")
    while not (found := ROWS[task[0]](rng)):
        pass
    return found | {f"{name}, folded": abs(2 * rank - 1) for name, rank in found.items()}


if __name__ == "__main__":
    sys.exit(main(__doc__, ROWS, ranks))
