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
    "`pc.Model`, individuals with one trait each": partial(causal.individuals, is_paired=False),
    "`pc.Model`, individuals with both traits": partial(causal.individuals, is_paired=True),
    "`pc.Model`, individuals with gaps in the cause": partial(causal.individuals, is_paired=True, missing=0.3),
    "`pc.Model`, a shape as a node": shapes.node,
    "`pc.mixture_ou`, shifts and a map": partial(regimes.mixture, is_known=True),
    "`pc.mixture_ou`, shifts and a column": partial(regimes.mixture, is_known=False),
    "`pc.mixture_ou`, with a covariate": partial(regimes.mixture, is_known=False, has_covariate=True),
    "`pc.hansen`, rates by regime": regimes.rates_by_regime,
    "`pc.hansen`, a stationary root": partial(regimes.other_root, root="stationary"),
    "`pc.hansen`, an estimated root": partial(regimes.other_root, root="estimated"),
    "`pc.hansen`, Brownian motion": partial(regimes.other_root, root="estimated", process="brownian"),
    "`pc.mk`, three states": markov.three_states,
    "`pc.mk`, hidden classes": markov.hidden_classes,
    "`pc.mk`, with its event": markov.one_event,
    "`pc.correlation_test`": markov.correlation,
    "`pc.singular_vs_regression`": standardised.singular_or_regression,
    "`pc.classifier`": standardised.classifier,
    "`pc.classifier`, gaps and errors": partial(standardised.classifier, is_rough=True),
    "`pc.classifier`, `by_class`": partial(standardised.classifier, covariance="by_class"),
    "`pc.classifier`, `by_class` with gaps and errors": partial(
        standardised.classifier, covariance="by_class", is_rough=True
    ),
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
